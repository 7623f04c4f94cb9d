#include "unit.h"

#include "example.h"
#include "profile/gzip.h"
#include "profile/pprof.h"

#define AUTO_PROFILE CLEANUP(profile_freep) struct profile

static void a_profile_survives_the_round_trip(UNUSED void **state)
{
    AUTO_PROFILE *profile = example_profile("/lib/a.so", 0x7f0000000000, "work", -5);
    for (int i = 0; i < 20000; i++) {
        AUTO_FREE char *name = xasprintf("function_%d", i);
        uint32_t location = profile_add_named_location(profile, name);
        struct profile_sample sample = {profile_add_stack(profile, &location, 1), 0};
        profile_add_sample(profile, sample, (int64_t[]){i, -i});
    }
    AUTO_BUFFER plain = {0};
    AUTO_BUFFER compressed = {0};
    AUTO_BUFFER again = {0};
    pprof_encode(profile, false, &plain);
    pprof_encode(profile, true, &compressed);
    AUTO_PROFILE *read = pprof_decode(compressed.data, compressed.size, NULL);
    assert_non_null(read);
    assert_int_equal(profile_sample_count(read), 20001);
    pprof_encode(read, false, &again);
    assert_int_equal(again.size, plain.size);
    assert_memory_equal(again.data, plain.data, plain.size);
}

// Lengths of one to three bytes, inside one another, and several gzip members.
static void deep_stacks_and_long_names_are_written_whole(UNUSED void **state)
{
    AUTO_PROFILE *profile = example_profile("/lib/a.so", 0x1000, "work", INT64_MIN);
    AUTO_VEC(uint32_t) stack = {0};
    AUTO_BUFFER name = {0};
    while (stack.count < 17000) {
        vec_push(&stack, 1);
        if (stack.count % 16384 > 200 && stack.count % 16384 < 16300)
            continue;
        struct profile_sample sample = {profile_add_stack(profile, stack.items, stack.count), 0};
        profile_add_sample(profile, sample, (int64_t[]){INT64_MAX, -1});
    }
    for (size_t size = 1; size <= 8 * MIB; size *= 2) {
        memset(buffer_extend(&name, size), 'x', size);
        profile_add_named_location(profile, name.data);
    }
    AUTO_BUFFER plain = {0};
    AUTO_BUFFER compressed = {0};
    AUTO_BUFFER unpacked = {0};
    pprof_encode(profile, false, &plain);
    pprof_encode_compact(profile, &compressed);
    assert_int_equal(gzip_decompress(compressed.data, compressed.size, GIB, &unpacked, NULL), 0);
    assert_int_equal(unpacked.size, plain.size);
    assert_true(memcmp(unpacked.data, plain.data, plain.size) == 0);

    AUTO_PROFILE *read = pprof_decode(plain.data, plain.size, NULL);
    assert_non_null(read);
    assert_int_equal(profile_sample_count(read), profile_sample_count(profile));
    for (size_t i = 0, depth, expected; i < profile_sample_count(read); i++) {
        profile_stack(read, profile_sample(read, i)->stack, &depth);
        profile_stack(profile, profile_sample(profile, i)->stack, &expected);
        assert_int_equal(depth, expected);
        assert_memory_equal(profile_values(read, i), profile_values(profile, i),
                            sizeof(int64_t[2]));
    }
    assert_true(intern_find(&read->strings, name.data, name.size) != INTERN_NONE);
}

static void a_false_size_in_the_trailer_is_damage(UNUSED void **state)
{
    AUTO_BUFFER packed = {0};
    AUTO_BUFFER out = {0};
    gzip_compress("profile", strlen("profile"), GZIP_QUICK, &packed);
    assert_int_equal(gzip_decompress(packed.data, packed.size, 6, &out, NULL), -EFBIG);
    for (int size = 0; size < 256; size++) {
        buffer_truncate(&out, 0);
        packed.data[packed.size - 4] = (char)size;
        assert_int_equal(gzip_decompress(packed.data, packed.size, MIB, &out, NULL),
                         size == strlen("profile") ? 0 : -EINVAL);
    }
}

static void damage_is_refused_or_leaves_a_valid_profile(UNUSED void **state)
{
    AUTO_PROFILE *profile = example_profile("/lib/a.so", 0x1000, "work", 1);
    AUTO_BUFFER bytes = {0};
    pprof_encode(profile, false, &bytes);
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        size_t size = round % 4 ? bytes.size : 1 + next_random(&seed) % bytes.size;
        AUTO_FREE char *damaged = xmemdup(bytes.data, size);
        damaged[next_random(&seed) % size] = next_random(&seed);
        struct error error = {0};
        AUTO_PROFILE *read = pprof_decode(damaged, size, &error);
        if (!read) {
            assert_int_equal(error.code, EINVAL);
            continue;
        }
        AUTO_BUFFER again = {0};
        pprof_encode(read, false, &again);
        AUTO_PROFILE *reread = pprof_decode(again.data, again.size, NULL);
        assert_non_null(reread);
    }
}

static void gzip_members_join_and_a_bomb_stops_at_the_limit(UNUSED void **state)
{
    AUTO_FREE char *zeros = xcalloc(MIB, 1);
    AUTO_BUFFER bomb = {0};
    AUTO_BUFFER out = {0};
    for (int i = 0; i < 4; i++)
        gzip_compress(zeros, MIB, GZIP_QUICK, &bomb);
    assert_int_equal(gzip_decompress(bomb.data, bomb.size, MIB, &out, NULL), -EFBIG);
    assert_true(out.size < 2 * MIB);
    buffer_truncate(&out, 0);
    assert_int_equal(gzip_decompress(bomb.data, bomb.size, 4 * MIB, &out, NULL), 0);
    assert_int_equal(out.size, 4 * MIB);
    assert_int_equal(gzip_decompress(bomb.data, bomb.size - 1, 4 * MIB, &out, NULL), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_profile_survives_the_round_trip),
        cmocka_unit_test(deep_stacks_and_long_names_are_written_whole),
        cmocka_unit_test(a_false_size_in_the_trailer_is_damage),
        cmocka_unit_test(damage_is_refused_or_leaves_a_valid_profile),
        cmocka_unit_test(gzip_members_join_and_a_bomb_stops_at_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
