// The whole of `python` where the interpreter is a shared library.
int Py_BytesMain(int count, char **arguments);

#ifdef LOOKALIKES
// Any pointer may have that function's offset in its page. These lie before and after the true one.
const char *const lookalike_before = (const char *)Py_BytesMain + 4096;
const char *lookalike_after = (const char *)Py_BytesMain + 8192;
#endif

int main(int count, char **arguments)
{
    return Py_BytesMain(count, arguments);
}
