#include "runtime/python/layout.h"

#define FIRST_WITH_TABLE 13
#define TABLE_COOKIE "xdebugpy"
// A string's length, hash and state are read as three words.
#define LENGTH_TO_STATE 16
// FRAME_OWNED_BY_CSTACK, and since 3.14 FRAME_OWNED_BY_INTERPRETER.
#define ENTRY_OWNER 3
// From the end of a PyThreadState to the ring of its asyncio tasks.
#define THREAD_END_TO_TASKS 48

#define STRINGS(ascii_size, compact_size)                                                          \
    .object_length = 16, .bytes_data = 32, .string_state = 32, .string_kind_bit = 2,               \
    .ascii_data = (ascii_size), .compact_data = (compact_size)

// tests/e2e/runtimes/test_python_layouts.py checks these against each version's headers.
// clang-format off
static const struct python_layout fixed_layouts[] = {
    [9 - OLDEST_PYTHON] = {
        .runtime_interpreters = 32, .interpreter_threads = 8,
        .thread_next = 8, .thread_id = 176, .thread_frame = 24,
        .frame_previous = 24, .frame_code = 32, .frame_instruction = 104,
        .entry_has_code = true, .instruction_size = 1,
        .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
        STRINGS(48, 72),
    },
    [10 - OLDEST_PYTHON] = {
        .runtime_interpreters = 32, .interpreter_threads = 8,
        .thread_next = 8, .thread_id = 176, .thread_frame = 24,
        .frame_previous = 24, .frame_code = 32, .frame_instruction = 96,
        .entry_has_code = true, .instruction_size = 2,
        .code_name = 112, .code_file = 104, .code_lines = 120, .code_first_line = 40,
        STRINGS(48, 72),
    },
    [11 - OLDEST_PYTHON] = {
        .runtime_interpreters = 40, .interpreter_threads = 16,
        .thread_next = 8, .thread_id = 152, .thread_frame = 56,
        .has_cframe = true, .cframe_frame = 8,
        .frame_previous = 48, .frame_code = 32, .frame_instruction = 56,
        .frame_entry = 68, .entry_value = 1, .entry_has_code = true,
        .code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 72,
        .code_bytecode = 184,
        STRINGS(48, 72),
    },
    [12 - OLDEST_PYTHON] = {
        .runtime_interpreters = 40, .interpreter_threads = 72,
        .thread_next = 8, .thread_id = 136, .thread_frame = 56,
        .has_cframe = true, .cframe_frame = 0,
        .frame_previous = 8, .frame_code = 0, .frame_instruction = 56,
        .frame_entry = 70, .entry_value = ENTRY_OWNER,
        .code_name = 128, .code_file = 112, .code_lines = 136, .code_first_line = 68,
        .code_bytecode = 192,
        STRINGS(40, 56),
    },
};
// clang-format on

// Where each group of _Py_DebugOffsets begins, in words. Its first word is the struct's size.
struct table_shape {
    uint8_t runtime, interpreter, thread, frame, code, bytes, string;
};

static const struct table_shape table_shapes[] = {
    [13 - FIRST_WITH_TABLE] = {3, 6, 19, 28, 34, 64, 67},
    [14 - FIRST_WITH_TABLE] = {3, 6, 22, 31, 39, 74, 77},
};

static uint64_t entry(struct reader *table, size_t word, uint64_t limit)
{
    reader_seek(table, word * sizeof(uint64_t));
    uint64_t value = reader_u64(table);
    table->failed |= value > limit;
    return value;
}

bool python_table_begins(struct reader *table)
{
    const char *cookie = reader_bytes(table, strlen(TABLE_COOKIE));
    return cookie && memcmp(cookie, TABLE_COOKIE, strlen(TABLE_COOKIE)) == 0;
}

static bool read_table(unsigned minor, struct reader *table, struct python_layout *layout)
{
    const struct table_shape *at = &table_shapes[minor - FIRST_WITH_TABLE];
    const uint64_t near = PYTHON_WINDOW_SIZE - sizeof(uint64_t), far = UINT16_MAX;
    if (!python_table_begins(table))
        return false;
    bool has_own_bytecode = entry(table, 2, 1) && minor >= 14; // free-threaded
    *layout = (struct python_layout){
        .runtime_interpreters = entry(table, at->runtime + 2, far),
        .interpreter_next = entry(table, at->interpreter + 2, far),
        .interpreter_threads = entry(table, at->interpreter + 3, far),
        .thread_next = entry(table, at->thread + 2, far),
        .thread_frame = entry(table, at->thread + 4, far),
        .thread_id = entry(table, at->thread + 5, far),
        .frame_previous = entry(table, at->frame + 1, near),
        .frame_code = entry(table, at->frame + 2, near),
        .frame_instruction = entry(table, at->frame + 3, near),
        .frame_entry = entry(table, at->frame + 5, near),
        .entry_value = ENTRY_OWNER,
        .code_file = entry(table, at->code + 1, near),
        .code_name = entry(table, at->code + 3, near),
        .code_lines = entry(table, at->code + 4, near),
        .code_first_line = entry(table, at->code + 5, near),
        .code_bytecode = entry(table, at->code + 9, far),
        .object_length = entry(table, at->bytes + 1, near),
        .bytes_data = entry(table, at->bytes + 2, near),
        .string_state = entry(table, at->string + 1, near),
        // There, the bits that say whether a string is interned are a byte of their own.
        .string_kind_bit = has_own_bytecode ? 8 : 2,
        .ascii_data = entry(table, at->string + 3, near),
    };
    layout->compact_data = layout->ascii_data + 2 * sizeof(uint64_t);
    if (has_own_bytecode) {
        layout->frame_bytecode_index = entry(table, at->frame + 7, near);
        layout->code_bytecode_copies = entry(table, at->code + 10, UINT8_MAX);
    }
    return entry(table, at->string + 2, near) == layout->object_length &&
           layout->string_state == layout->object_length + LENGTH_TO_STATE && !table->failed;
}

static uint8_t end_of_fields(const uint8_t *offsets, size_t count)
{
    uint8_t last = 0;
    for (size_t i = 0; i < count; i++)
        last = MAX(last, offsets[i]);
    return (last | 7) + 1;
}

bool python_layout_find(unsigned minor, struct reader table, struct python_layout *layout)
{
    if (minor < OLDEST_PYTHON || minor > NEWEST_PYTHON)
        return false;
    if (minor < FIRST_WITH_TABLE)
        *layout = fixed_layouts[minor - OLDEST_PYTHON];
    else if (!read_table(minor, &table, layout))
        return false;
    uint8_t frame[] = {layout->frame_previous, layout->frame_code, layout->frame_instruction,
                       layout->frame_entry, layout->frame_bytecode_index};
    uint8_t code[] = {layout->code_name, layout->code_file, layout->code_lines,
                      layout->code_first_line};
    layout->frame_size = end_of_fields(frame, ARRAY_SIZE(frame));
    layout->code_size = end_of_fields(code, ARRAY_SIZE(code));
    return true;
}

struct python_object_layout python_object_layout_of(unsigned minor, struct reader table)
{
    static const struct python_object_layout layouts[] = {
        // clang-format off
        [9 - OLDEST_PYTHON] = {48, 32, 8, .frame_top = 72},
        [10 - OLDEST_PYTHON] = {16, 56, 8, .state = 108, .frame_top = 80},
        [11 - OLDEST_PYTHON] = {16, 56, 8, 64, .state = 59, .frame_top = 64, .dict_before = 24},
        [12 - OLDEST_PYTHON] = {16, 56, 8, 56, .state = 51, .frame_top = 64, .dict_before = 24},
        [13 - OLDEST_PYTHON] = {16, 56, 8, 56, .state = 51, .frame_top = 64, .dict_before = 24},
        [14 - OLDEST_PYTHON] = {16, 56, 16, 56, .state = 51, .frame_top = 64, .dict_before = 24},
        // clang-format on
    };
    struct python_object_layout layout = layouts[minor - OLDEST_PYTHON];
    if (minor >= FIRST_WITH_TABLE && entry(&table, 2, 1)) // free-threaded
        layout.dict_before = sizeof(uint64_t);
    if (minor >= 14)
        layout.thread_tasks =
            THREAD_END_TO_TASKS +
            entry(&table, table_shapes[minor - FIRST_WITH_TABLE].thread, UINT16_MAX);
    return layout;
}
