// Where each version of CPython keeps what profd reads.
#pragma once

#include "base/reader.h"
#include "heap_record.h"

#define OLDEST_PYTHON 9
#define NEWEST_PYTHON 14

// For 3.MINOR. `table` is the start of _PyRuntime, where since 3.13 the interpreter lists its own
// offsets. Returns false for a version or a table that profd does not know.
bool python_layout_find(unsigned minor, struct reader table, struct python_layout *layout);

// ---- For reading asyncio's tasks ----

// Fields that all versions have in one place, counted from the end of the object's header.
enum python_field {
    PY_FIRST = 0, // what a cell, a weak reference or a wrapper holds; a module's dict; the function
                  // of a method or a partial; before 3.11, a generator's frame
    PY_SECOND = 8, // a method's object, or a partial's arguments
    PY_LENGTH = 0,
    PY_INT_DIGITS = 8,
    PY_LIST_ITEMS = 8,
    PY_DICT_KEYS = 16,
    PY_DICT_VALUES = 24,
    PY_SET_MASK = 16,
    PY_SET_TABLE = 24,
    PY_TYPE_NAME = 8,
    PY_TYPE_SIZE = 16,
    PY_TYPE_BASE = 240,
    PY_TYPE_DICT_OFFSET = 272,
    PY_FUTURE_CALLBACK = 8,
    PY_FUTURE_CALLBACKS = 24,
};

// These count from the start of their structs. "Old" is before 3.11.
#define PY_KEYS_INDEXES 32
#define PY_OLD_KEYS_INDEXES 40
#define PY_FRAME_LOCALS 72 // from 3.11 to 3.13
#define PY_OLD_FRAME_STACK 64
#define PY_OLD_CODE_BYTECODE 48
#define PY_TASK_WAITER_TO_NODE 32

// The states of a generator, of which the second holds before 3.13, and instructions.
#define PY_CREATED (-3)
#define PY_OLD_CREATED (-2)
#define PY_SUSPENDED_IN_YIELD_FROM (-1)
#define PY_RESUME_AFTER_YIELD_FROM 2
#define PY_OLD_YIELD_FROM 72

struct python_object_layout {
    // As an enum python_field.
    uint8_t function_name, function_closure, tuple_items, generator_frame;
    uint8_t state; // of a generator; in 3.10 it is in the frame, and counts from the start of that

    uint8_t frame_top;     // a pointer, or a count from 3.10 to 3.13
    uint8_t dict_before;   // an instance, since 3.11
    uint16_t thread_tasks; // since 3.14
};

// For a version and a table that python_layout_find() has taken.
struct python_object_layout python_object_layout_of(unsigned minor, struct reader table);

// Reads the mark with which such a table begins. Its next word is PY_VERSION_HEX.
bool python_table_begins(struct reader *table);
