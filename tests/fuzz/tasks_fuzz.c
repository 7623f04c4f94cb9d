// Any bytes as the memory of a Go or Python process whose tasks are polled. The first word chooses
// the reader, and the runtime's variables follow.
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "runtime/go/goroutines.h"
#include "runtime/python/tasks.h"

#define BASE 0x200000000000
#define MEMORY_SIZE (64 * KIB)
#define MAX_TASKS 64
#define POLLS 3

static struct task_reader *new_reader(uint8_t choice)
{
    if (choice < OLDEST_PYTHON || choice > 12) {
        struct go_process go = {
            .layout = {.goroutines = BASE + 8, .goroutine_count = BASE + 16, .version = choice},
            .code_start = 0x1000,
            .code_size = 0x1000,
            .code_offset = 0x1000};
        return goroutine_reader_new(getpid(), &go);
    }
    struct python_process python = {.minor = choice, .runtime = BASE};
    REQUIRE(python_layout_find(choice, (struct reader){0}, &python.layout));
    python.objects = python_object_layout_of(choice, (struct reader){0});
    return asyncio_reader_new(getpid(), &python);
}

static void check_poll(const struct task_reader *reader, bool is_python)
{
    VEC_FOREACH (change, &reader->poll.changes) {
        REQUIRE(change->slot < reader->slot_count && reader->slot_count <= MAX_TASKS);
        REQUIRE(!change->is_new || change->name < intern_count(&reader->poll.texts));
        REQUIRE(change->state > TASK_BUSY || !change->stack);
        for (uint64_t key = change->stack; is_python && key;)
            REQUIRE(asyncio_reader_pop(reader, &key) <
                    intern_count(&asyncio_reader_frames(reader)->locations));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size || size > MEMORY_SIZE)
        return 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the pointers in the input lead there
    uint8_t *memory = mmap((void *)BASE, MEMORY_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    memcpy(memory, data, size);
    struct task_reader *reader = new_reader(data[0]);
    reader->max_tasks = MAX_TASKS;
    // The last words say which bytes change between the polls.
    for (size_t i = 0; i < POLLS; i++) {
        task_reader_poll(reader);
        check_poll(reader, data[0] >= OLDEST_PYTHON && data[0] <= 12);
        struct reader all = reader_of(data, size), edit = reader_at(&all, size - 4 * (i + 1));
        uint16_t position = reader_u16(&edit);
        memory[position] ^= reader_u8(&edit);
    }
    task_reader_free(reader);
    munmap(memory, MEMORY_SIZE);
    return 0;
}
