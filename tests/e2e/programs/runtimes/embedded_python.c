// An interpreter from the shared library, in a program of another name.
int Py_BytesMain(int count, char **arguments);

int main(int count, char **arguments)
{
    return Py_BytesMain(count, arguments) != 0;
}
