// Any bytes as the memory of a JVM: its tables, code cache, compiled methods, names and counters,
// and the frozen frames of a virtual thread.
#include <sys/uio.h>

#include "fuzz.h"
#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/chunks.h"
#include "runtime/hotspot/counters.h"
#include "runtime/hotspot/inlined.h"
#include "runtime/hotspot/method.h"

static struct reader memory;

// The input stands in for the other process. It repeats, so that most pointers lead somewhere.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
ssize_t process_vm_readv(UNUSED pid_t pid, const struct iovec *local, UNUSED unsigned long locals,
                         const struct iovec *remote, UNUSED unsigned long remotes,
                         UNUSED unsigned long flags)
{
    struct reader at = reader_at(&memory, (uintptr_t)remote->iov_base % memory.size);
    size_t size = MIN(local->iov_len, reader_left(&at));
    memcpy(local->iov_base, reader_bytes(&at, size), size);
    return (ssize_t)size;
}

// One that jvm_layout_read() could give, which mutations alone would hardly lead it to.
static void take_layout(struct jvm_layout *layout, struct reader *input)
{
    static const uint8_t versions[] = {8, 11, 17, 21, 25};
    layout->version = versions[reader_u8(input) % ARRAY_SIZE(versions)];
    layout->cpu = (input->size % 2 ? jvm_cpu_arm64 : jvm_cpu_x86_64)(layout->version);
    for (size_t i = 0; i < JVM_TYPE_COUNT; i++)
        layout->sizes[i] = 1 + reader_u8(input);
    for (size_t i = 0; i < JVM_FIELD_COUNT; i++) {
        layout->places[i] = reader_u8(input);
        layout->widths[i] = 1 << reader_u8(input) % 4;
    }
}

static void check_blob(const struct blob *blob, const struct jvm_layout *layout)
{
    VEC_FOREACH (point, &blob->points)
        REQUIRE(point->scope < blob->scopes.count);
    for (size_t i = 0; i < blob->scopes.count; i++)
        REQUIRE(blob->scopes.items[i].caller == NO_SCOPE || blob->scopes.items[i].caller < i);
    blob_point_from(blob, blob->code + 8);
    blob_edge_at(blob, blob->code + 8);
    struct surroundings around = blob_surroundings(blob, blob->code + 8);
    REQUIRE(around.scope == NO_SCOPE || around.scope < blob->scopes.count);
    struct inlining_question question = {0};
    inlining_question_ask(&question, blob, around);
    free(inlining_question_answer(&question, layout, &(struct remote){0}));
    inlining_question_free(&question);
}

static void count_interpreted(void *frames, UNUSED uint64_t method, UNUSED uint64_t position)
{
    ++*(size_t *)frames;
}

static uint32_t count_compiled(void *frames, uint64_t pc, const struct reader *chunk, uint64_t sp)
{
    REQUIRE(sp < chunk->size);
    ++*(size_t *)frames;
    return (uint8_t)pc * sizeof(uint64_t);
}

static void check_chunk(const struct jvm_layout *layout)
{
    const struct code_map map = {.interpreter_size = 8,
                                 .codelets = {{.end = 8, .kind = CODELET_AFTER_CALL}},
                                 .codelet_count = 1};
    size_t frames = 0;
    chunk_visit(memory, chunk_word(&memory, sizeof(uint64_t)), &layout->cpu, &map,
                &(struct chunk_visitor){count_interpreted, count_compiled, &frames});
    REQUIRE(frames <= memory.size / sizeof(uint64_t));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_of(data, size);
    struct jvm_layout layout, read_layout;
    take_layout(&layout, &input);
    memory = reader_slice(&input, reader_left(&input));
    if (!memory.size)
        return 0;
    check_chunk(&layout);
    struct remote remote = {0};
    uint64_t symbols[JVM_SYMBOL_COUNT];
    for (size_t i = 0; i < JVM_SYMBOL_COUNT; i++)
        symbols[i] = (i + 1) * sizeof(uint64_t);
    jvm_layout_read(&read_layout, &remote, symbols, layout.cpu.arch);

    struct code_map map;
    frame_edge_list edges = {0};
    if (code_map_read(&map, &edges, &layout, &remote))
        code_map_codelet(&map, map.interpreter + 1);
    vec_free(&edges);
    jvm_counters_read(&(struct jvm_counters){0}, &(struct counter_places){0}, &layout, &remote);

    struct code_heap heap = {.end = UINT32_MAX, .segment_shift = 12};
    struct blob *blob = blob_read(&layout, &remote, &heap, layout.sizes[TYPE_BLOCK], 0);
    if (blob)
        check_blob(blob, &layout);
    blob_free(blob);

    AUTO_FREE struct java_method *method = java_method_read(&layout, &remote, 0);
    REQUIRE(!method || (*method->function.name && java_method_equal(method, method)));
    return 0;
}
