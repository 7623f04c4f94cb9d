// What the cache makes of reads that a real process gives only in a race, or when it is hostile.
// These functions stand in for the reads, so the cache is all that is linked.
#include "unit.h"

#include "runtime/dotnet/code_cache.h"
#include "runtime/dotnet/methods.h"

#define METHOD_SIZE 64

static struct {
    size_t unwind_size;
    uint64_t work; // of each read
    uint64_t section_found_at, remapped_at;
    size_t reads;
} runtime;

struct managed_code *clr_read_code(struct clr *clr, uint64_t address,
                                   UNUSED enum address_origin origin)
{
    static const uint8_t zeros[64 * KIB];
    struct managed_code *code = NEW(struct managed_code);
    *code = (struct managed_code){.start = address,
                                  .end = address + METHOD_SIZE,
                                  .section_found_at = runtime.section_found_at,
                                  .life = LIVES_FOREVER};
    vec_append(&code->unwind_data, zeros, runtime.unwind_size);
    clr->remote.work += runtime.work;
    runtime.reads++;
    return code;
}

void clr_free(struct clr *clr)
{
    free(clr);
}

void methods_forget(UNUSED struct clr *clr)
{
}

bool target_run(UNUSED struct target *target, void (*run)(void *data),
                UNUSED void (*discard)(void *data), void *data)
{
    run(data);
    return true;
}

bool target_read(UNUSED struct target *target, UNUSED uint64_t address, UNUSED void *out,
                 UNUSED size_t size)
{
    return false;
}

bool target_may_wait(UNUSED const struct target *target)
{
    return true;
}

uint64_t target_remapped_at(UNUSED const struct target *target, UNUSED uint64_t address)
{
    return runtime.remapped_at;
}

static bool finds(struct code_cache *cache, size_t method, uint64_t sampled_at)
{
    struct backing *backing = xreallocarray(NULL, 1, sizeof(*backing) + 1);
    memset(backing, 0, sizeof(*backing) + 1);
    struct unwind_frame frame = {.address = method * METHOD_SIZE,
                                 .mapping = &(struct mapping){.backing = backing}};
    struct runtime_sample sample = {
        .target = &(struct target){.process = &(struct process){0}},
        .sample = &(struct sample){.record = &(struct sample_record){.time = sampled_at}},
        .input = &(struct unwind_input){0}};
    bool is_found =
        code_cache_find(cache, &sample, &frame, &(struct frame_state){.arch = &arch_x86_64});
    free(backing);
    return is_found;
}

static void code_in_memory_that_was_mapped_after_a_sample_serves_only_later_ones(UNUSED void **s)
{
    struct code_cache cache = {0};
    runtime = (typeof(runtime)){.unwind_size = 1, .remapped_at = 20, .section_found_at = 30};
    assert_false(finds(&cache, 1, 10));
    assert_false(finds(&cache, 1, 19));
    assert_true(finds(&cache, 1, 20));
    // A heap that was known before the sample has only grown since.
    runtime.remapped_at = 50;
    assert_true(finds(&cache, 2, 40));
    code_cache_free(&cache);
}

static void one_walk_cannot_fill_the_memory(UNUSED void **state)
{
    struct code_cache cache = {0};
    runtime = (typeof(runtime)){.unwind_size = 64 * KIB};
    for (size_t method = 0; method < 1000; method++)
        finds(&cache, method, 1);
    assert_in_range(code_cache_memory(&cache), 4 * MIB, 9 * MIB);
    assert_true(finds(&cache, 0, 1));
    code_cache_end_sample(&cache);
    assert_in_range(code_cache_memory(&cache), 0, 4 * MIB);
    assert_true(finds(&cache, 999, 2));
    code_cache_free(&cache);
}

static void a_process_that_is_dear_to_read_is_left_alone_even_once_forgotten(UNUSED void **state)
{
    struct code_cache cache = {0};
    // That is a minute's worth.
    runtime = (typeof(runtime)){.unwind_size = 1, .work = 6000000};
    assert_true(finds(&cache, 1, 1));
    assert_false(finds(&cache, 2, 1));
    assert_true(finds(&cache, 1, 2));
    code_cache_forget(&cache);
    assert_int_equal(code_cache_memory(&cache), 0);
    assert_false(finds(&cache, 1, 3));
    assert_int_equal(runtime.reads, 1);
    code_cache_free(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_in_memory_that_was_mapped_after_a_sample_serves_only_later_ones),
        cmocka_unit_test(one_walk_cannot_fill_the_memory),
        cmocka_unit_test(a_process_that_is_dear_to_read_is_left_alone_even_once_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
