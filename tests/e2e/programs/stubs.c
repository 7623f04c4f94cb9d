// A library that needs no headers, so that it builds for any architecture, and calls through stubs.
int first_import(int value);
int second_import(int value);
int third_import(int value);
void *caller(int value);

void *caller(int value)
{
    // A function whose address is taken as well gets its stub in .plt.got.
    return first_import(value) + second_import(value) + third_import(value) ? third_import : 0;
}
