// A small library for any architecture, with inlined calls, loops, a jump table and imports.
int first_import(int value);
int second_import(void *bytes);
int total = 1;

static inline int step(int value)
{
    return total += first_import(value);
}

int early(int value)
{
    if (__builtin_expect(value < 0, 0))
        return step(-value) + step(value / 3);
    return value;
}

int looping(int count)
{
    // A frame of unknown size and great alignment takes DWARF expressions to describe.
    _Alignas(64) char aligned[64];
    char *bytes = __builtin_alloca(count);
    for (int i = 0; i < count; i++)
        bytes[i] = step(i);
    return second_import(bytes) + second_import(aligned);
}

int choosing(int value)
{
    switch (value) {
    case 0:
        return step(7);
    case 1:
        return looping(total);
    case 2:
        return second_import(&total);
    case 3:
        return early(total) * 3;
    case 4:
        return step(total) - 1;
    default:
        return 0;
    }
}

int in_a_row(int value)
{
    return step(step(value));
}
