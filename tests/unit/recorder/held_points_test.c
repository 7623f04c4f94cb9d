#include "recorder/held_points.h"

#include "unit.h"

#define PAGE 4096ULL
#define HOLDERS 4

struct scene {
    held_points points;
    struct holder *holders[HOLDERS];
};

static void begin(struct scene *scene)
{
    *scene = (struct scene){0};
    for (size_t i = 0; i < HOLDERS; i++) {
        scene->holders[i] = NEW(struct holder);
        scene->holders[i]->references = 1;
    }
}

static void end(struct scene *scene)
{
    held_points_free(&scene->points);
    for (size_t i = 0; i < HOLDERS; i++) {
        assert_int_equal(scene->holders[i]->references, 1);
        holder_unref(scene->holders[i]);
    }
}

static uint64_t bytes_of(const struct scene *scene, size_t holder)
{
    uint64_t bytes = 0;
    VEC_FOREACH (point, &scene->points)
        bytes += point->holder == scene->holders[holder] ? point->bytes : 0;
    return bytes;
}

static void a_large_block_is_freed_piece_by_piece(UNUSED void **state)
{
    struct scene scene;
    begin(&scene);
    held_points_add(&scene.points, scene.holders[0], 2 * MIB + 5 * PAGE, 2 * MIB, 8, 2 * MIB + 3);
    assert_int_equal(bytes_of(&scene, 0), 2 * MIB + 3);
    held_points_remove(&scene.points, 2 * MIB, MIB / 2);
    assert_int_equal(bytes_of(&scene, 0), 3 * MIB / 2 + 1);
    held_points_remove(&scene.points, 0, UINT64_MAX);
    assert_int_equal(scene.points.count, 0);
    end(&scene);
}

static void it_agrees_with_an_array_of_pages(UNUSED void **state)
{
    enum {
        PAGES = 256
    };
    struct scene scene;
    begin(&scene);
    struct holder *owners[PAGES] = {0};
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        size_t count = 1 + rand_r(&seed) % 8, at = rand_r(&seed) % (PAGES - count);
        size_t to = rand_r(&seed) % (PAGES - count), size = count * sizeof(struct holder *);
        struct holder *moved[8];
        switch (rand_r(&seed) % 8) {
        case 0:
            held_points_remove(&scene.points, at * PAGE, count * PAGE);
            memset(owners + at, 0, size);
            break;
        case 1:
            held_points_move(&scene.points, at * PAGE, count * PAGE, to * PAGE);
            memcpy(moved, owners + at, size);
            memset(owners + at, 0, size);
            memcpy(owners + to, moved, size);
            break;
        default:
            owners[at] = scene.holders[step % HOLDERS];
            held_points_add(&scene.points, owners[at], at * PAGE + to, PAGE, 1, 1);
        }
        size_t next = 0;
        for (size_t page = 0; page < PAGES; page++) {
            if (!owners[page])
                continue;
            assert_true(next < scene.points.count);
            assert_int_equal(scene.points.items[next].address / PAGE, page);
            assert_ptr_equal(scene.points.items[next++].holder, owners[page]);
        }
        assert_int_equal(next, scene.points.count);
    }
    end(&scene);
}

static void thinning_keeps_the_total_and_each_share(UNUSED void **state)
{
    enum {
        LIMIT = 1024
    };
    const uint64_t total = 256 * GIB, stride = MIB / 2;
    struct scene scene;
    begin(&scene);
    uint64_t dice = 1;
    // A tenth for one, in between the others' points, and the first quarter for another.
    for (uint64_t i = 0; i < total / stride; i++) {
        size_t holder = i % 10 == 0 ? 0 : i < total / stride / 4 ? 1 : 2;
        held_points_add(&scene.points, scene.holders[holder], i * stride, PAGE, 1, stride);
        if (scene.points.count > LIMIT)
            held_points_thin(&scene.points, LIMIT * 3 / 4, &dice);
        assert_true(scene.points.count <= LIMIT);
    }
    assert_int_equal(bytes_of(&scene, 0) + bytes_of(&scene, 1) + bytes_of(&scene, 2), total);
    assert_in_range(bytes_of(&scene, 0) * 1000 / total, 70, 130);
    assert_in_range(bytes_of(&scene, 1) * 1000 / total, 205, 245);
    end(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_block_is_freed_piece_by_piece),
        cmocka_unit_test(it_agrees_with_an_array_of_pages),
        cmocka_unit_test(thinning_keeps_the_total_and_each_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
