// Built against one CPython's headers, this compares them with the layout that profd would use.
// The start of that interpreter's _PyRuntime is on standard input.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <opcode.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#endif
#if PY_MINOR_VERSION >= 13
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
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

#define CONSTANT(ours, value) compare(#ours, ours, value)
#define PAST_HEADER(ours, type, field) CONSTANT(ours, offsetof(type, field) - sizeof(PyObject))

// asyncio's own structs, and a few others, are in no header. test_asyncio.py reads real ones.
static void compare_objects(struct python_object_layout objects)
{
    PAST_HEADER(PY_FIRST, PyCellObject, ob_ref);
    PAST_HEADER(PY_FIRST, PyWeakReference, wr_object);
    PAST_HEADER(PY_FIRST, PyMethodObject, im_func);
    PAST_HEADER(PY_SECOND, PyMethodObject, im_self);
    PAST_HEADER(PY_LENGTH, PyDictObject, ma_used);
    PAST_HEADER(PY_LIST_ITEMS, PyListObject, ob_item);
    PAST_HEADER(PY_DICT_KEYS, PyDictObject, ma_keys);
    PAST_HEADER(PY_DICT_VALUES, PyDictObject, ma_values);
    PAST_HEADER(PY_SET_MASK, PySetObject, mask);
    PAST_HEADER(PY_SET_TABLE, PySetObject, table);
    PAST_HEADER(PY_TYPE_NAME, PyTypeObject, tp_name);
    PAST_HEADER(PY_TYPE_SIZE, PyTypeObject, tp_basicsize);
    PAST_HEADER(PY_TYPE_BASE, PyTypeObject, tp_base);
    PAST_HEADER(PY_TYPE_DICT_OFFSET, PyTypeObject, tp_dictoffset);
    PAST_HEADER(objects.function_name, PyFunctionObject, func_name);
    PAST_HEADER(objects.function_closure, PyFunctionObject, func_closure);
    PAST_HEADER(objects.tuple_items, PyTupleObject, ob_item);
#if PY_MINOR_VERSION >= 11
    CONSTANT(PY_KEYS_INDEXES, offsetof(PyDictKeysObject, dk_indices));
#endif
#if PY_MINOR_VERSION >= 12
    PAST_HEADER(PY_INT_DIGITS, PyLongObject, long_value.ob_digit);
#endif
#if PY_MINOR_VERSION >= 13
    CONSTANT(objects.dict_before, -MANAGED_DICT_OFFSET);
#endif
#if PY_MINOR_VERSION >= 14
    CONSTANT(objects.thread_tasks, offsetof(_PyThreadStateImpl, asyncio_tasks_head));
#endif
}

static void compare_generators(struct python_object_layout objects)
{
#if PY_MINOR_VERSION <= 10
    PAST_HEADER(PY_FIRST, PyGenObject, gi_frame);
    CONSTANT(PY_OLD_FRAME_STACK, offsetof(PyFrameObject, f_valuestack));
    CONSTANT(PY_OLD_CODE_BYTECODE, offsetof(PyCodeObject, co_code));
    CONSTANT(PY_OLD_YIELD_FROM, YIELD_FROM);
#else
    PAST_HEADER(objects.generator_frame, PyGenObject, gi_iframe);
    PAST_HEADER(objects.state, PyGenObject, gi_frame_state);
#endif
#if PY_MINOR_VERSION == 9
    CONSTANT(objects.frame_top, offsetof(PyFrameObject, f_stacktop));
#elif PY_MINOR_VERSION == 10
    CONSTANT(objects.frame_top, offsetof(PyFrameObject, f_stackdepth));
    CONSTANT(objects.state, offsetof(PyFrameObject, f_state));
#elif PY_MINOR_VERSION <= 13
    CONSTANT(objects.frame_top, offsetof(_PyInterpreterFrame, stacktop));
    CONSTANT(PY_FRAME_LOCALS, offsetof(_PyInterpreterFrame, localsplus));
#else
    CONSTANT(objects.frame_top, offsetof(_PyInterpreterFrame, stackpointer));
#endif
#if PY_MINOR_VERSION >= 13
    CONSTANT(PY_CREATED, FRAME_CREATED);
    CONSTANT(PY_SUSPENDED_IN_YIELD_FROM, FRAME_SUSPENDED_YIELD_FROM);
#elif PY_MINOR_VERSION >= 10
    CONSTANT(PY_OLD_CREATED, FRAME_CREATED);
#endif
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
    struct python_object_layout objects =
        python_object_layout_of(PY_MINOR_VERSION, reader_of(table, size));
    compare_objects(objects);
    compare_generators(objects);
    return mismatches > 0;
}
