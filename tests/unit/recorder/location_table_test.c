#include "unit.h"

#include "recorder/location_table.h"

#define REGIONS 50
#define OFFSETS 2000

static void a_place_keeps_one_id_as_the_table_grows(UNUSED void **state)
{
    struct location_table *table = location_table_new(1);
    AUTO_FREE uint32_t *model = xcalloc((size_t)REGIONS * OFFSETS, sizeof(*model));
    uint64_t seed = 1;
    for (int round = 0; round < 10000; round++) {
        struct location stack[32];
        uint32_t ids[ARRAY_SIZE(stack)], next = table->count;
        size_t places[ARRAY_SIZE(stack)];
        for (size_t i = 0; i < ARRAY_SIZE(stack); i++) {
            places[i] = next_random(&seed) % ((size_t)REGIONS * OFFSETS);
            // Offsets whose high halves equal other places' regions give equal hashes.
            stack[i] = (struct location){.offset = (places[i] / REGIONS) << 30,
                                         .region = places[i] % REGIONS};
        }
        location_table_add_all(table, stack, ids, ARRAY_SIZE(stack));
        for (size_t i = 0; i < ARRAY_SIZE(stack); i++) {
            model[places[i]] = model[places[i]] ?: next++;
            assert_int_equal(ids[i], model[places[i]]);
            assert_int_equal(location_table_get(table, ids[i])->offset, stack[i].offset);
            assert_int_equal(location_table_get(table, ids[i])->region, stack[i].region);
        }
    }
    location_table_unref(table);
}

static void a_full_table_cuts_new_frames_and_keeps_the_old(UNUSED void **state)
{
    struct location_table *table = location_table_new(1);
    uint32_t id;
    for (uint64_t offset = 1; offset <= MAX_LOCATIONS; offset++)
        location_table_add_all(table, &(struct location){.offset = offset}, &id, 1);
    assert_int_equal(location_table_get(table, id)->region, REGION_TRUNCATED);
    location_table_add_all(table, &(struct location){.offset = 7}, &id, 1);
    assert_int_equal(id, 7);

    struct frame_table *frames = location_table_runtime_frames(table);
    struct runtime_frame frame = {.function = &(struct runtime_function){.name = "late"}};
    id = location_table_add_runtime(table, frames, frame_table_add(frames, &frame, 1));
    assert_int_equal(location_table_get(table, id)->region, REGION_TRUNCATED);
    location_table_unref(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_place_keeps_one_id_as_the_table_grows),
        cmocka_unit_test(a_full_table_cuts_new_frames_and_keeps_the_old),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
