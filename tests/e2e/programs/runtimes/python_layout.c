// Built against one CPython's headers, this compares them with the layout that profd would use.
// The start of that interpreter's _PyRuntime is on standard input.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "runtime/python/layout.h"

static struct python_layout layout;
static int mismatches;

static void compare(const char *name, size_t ours, size_t theirs)
{
    printf("%s: %zu in profd, %zu in the headers\n", name, ours, theirs);
    mismatches += ours != theirs;
}

#define VALUE(ours, value) compare(#ours, layout.ours, value)
#define FIELD(ours, type, field) VALUE(ours, offsetof(type, field))

static void compare_frames(void)
{
#if PY_MINOR_VERSION <= 10
    FIELD(thread_frame, PyThreadState, frame);
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
#else
    FIELD(frame_previous, _PyInterpreterFrame, previous);
#if PY_MINOR_VERSION <= 12
    FIELD(thread_frame, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    compare("after cframe_frame", layout.cframe_frame + 8, offsetof(_PyCFrame, previous));
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    FIELD(thread_frame, PyThreadState, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(frame_entry, _PyInterpreterFrame, is_entry);
#else
    FIELD(frame_entry, _PyInterpreterFrame, owner);
#endif
#endif
#if PY_MINOR_VERSION >= 14
    VALUE(entry_value, FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
    VALUE(entry_value, FRAME_OWNED_BY_CSTACK);
#endif
}

static void compare_code(void)
{
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION == 9
    FIELD(code_lines, PyCodeObject, co_lnotab);
#else
    FIELD(code_lines, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION <= 10
    FIELD(code_name, PyCodeObject, co_name);
#else
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    FIELD(frame_bytecode_index, _PyInterpreterFrame, tlbc_index);
    FIELD(code_bytecode_copies, PyCodeObject, co_tlbc);
#endif
}

static void compare_strings(void)
{
    FIELD(object_length, PyASCIIObject, length);
    FIELD(object_length, PyVarObject, ob_size);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(string_state, PyASCIIObject, state);
    VALUE(ascii_data, sizeof(PyASCIIObject));
    VALUE(compact_data, sizeof(PyCompactUnicodeObject));
    static PyASCIIObject string = {.state = {.kind = 2, .compact = 1, .ascii = 1}};
    uint32_t bits;
    memcpy(&bits, &string.state, sizeof(bits));
    compare("a string's bits", (2 | 8 | 16) << layout.string_kind_bit, bits);
}

int main(void)
{
    static char table[4096];
    size_t size = fread(table, 1, sizeof(table), stdin);
    if (!python_layout_find(PY_MINOR_VERSION, reader_of(table, size), &layout))
        return 2;
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
#if PY_MINOR_VERSION <= 10
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
#else
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
#endif
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_id, PyThreadState, thread_id);
    compare_frames();
    compare_code();
    compare_strings();
    return mismatches > 0;
}
