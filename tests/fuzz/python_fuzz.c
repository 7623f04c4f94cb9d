// Any bytes as what CPython holds: its file, its table of offsets, and the frames of a sample.
#include "fuzz.h"
#include "runtime/python/layout.h"
#include "runtime/python/python.h"
#include "runtime/python/stripped.h"

#define NATIVE_FRAMES 8
#define STACK_START 0x1000

// Each bit of `loops` says whether a frame is in the evaluation loop.
static void make_stack(struct user_stack *stack, struct mapping *mapping, uint8_t loops)
{
    stack->depth = NATIVE_FRAMES;
    for (size_t i = 0; i < NATIVE_FRAMES; i++)
        stack->frames[i] = (struct unwind_frame){
            .address = loops >> i & 1 ? 0 : 1 + i, .sp = STACK_START + 16 * i, .mapping = mapping};
}

static void examine(const uint8_t *data, size_t size)
{
    AUTO_FREE void *copy = NULL;
    CLEANUP(elf_file_freep) struct elf_file *file = fuzz_elf(data, size, &copy);
    if (!file || !python_recognize(file))
        return;
    AUTO_FREE struct symbol_match *match = symbol_match_of_group(file, "- - - - - - - - \n", 0);
    python_recover_symbols(file, &match->lookup);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct user_stack stack;
    examine(data, size);
    struct reader input = reader_of(data, size);
    struct python python = {.eval_size = 1};
    python.minor = OLDEST_PYTHON + reader_u8(&input) % (NEWEST_PYTHON - OLDEST_PYTHON + 1);
    struct object object = {0};
    struct mapping mapping = {.object = &object};
    make_stack(&stack, &mapping, reader_u8(&input));
    stack.ending = reader_u8(&input) & 1 ? STACK_NO_RULE : STACK_WHOLE;

    size_t heap_size = MIN(reader_left(&input), MAX_HEAP_BYTES);
    if (!heap_size)
        return 0;
    AUTO_FREE uint8_t *heap = xmemdup(reader_bytes(&input, heap_size), heap_size);
    if (python_layout_find(python.minor, reader_of(heap, heap_size), &python.layout))
        REQUIRE(python.layout.frame_size <= PYTHON_WINDOW_SIZE &&
                python.layout.code_size <= PYTHON_WINDOW_SIZE);

    struct sample_record record = {.heap_size = heap_size};
    struct runtime_sample sample = {.sample = &(struct sample){.record = &record, .heap = heap},
                                    .input = &(struct unwind_input){0},
                                    .stack = &stack};
    struct frame_table table;
    frame_table_init(&table, 1);
    struct stack_edits edits = {.table = &table};
    python_merge(&python, &sample, reader_of(heap, heap_size), &edits);
    VEC_FOREACH (edit, &edits.list)
        REQUIRE(edit->position + edit->replaces <= stack.depth);
    vec_free(&edits.list);
    frame_table_free(&table);
    return 0;
}
