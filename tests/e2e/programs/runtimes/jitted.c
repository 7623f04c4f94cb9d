// For JITs that run C, or what clang makes of it. It includes nothing, so that any of them can.
long clock(void);

static volatile long sink;

__attribute__((noinline)) void spin(int count)
{
    for (int i = 0; i < count; i++)
        sink += i;
}

__attribute__((noinline)) void middle(int count)
{
    volatile char room[200];
    room[count % 200] = 1;
    spin(count);
    sink += room[count % 200];
}

int main(void)
{
    for (long end = clock() + 600000; clock() < end;)
        middle(100000);
    return 0;
}
