#include "object/object.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "unit.h"

static struct object *add(struct object_cache *cache, uint64_t number)
{
    struct object_identity identity = {.inode = number};
    return object_cache_add(cache, &identity, open_file_from_bytes("x", 1), number);
}

// Returns how many of a thousand files stay open.
static size_t fill_under_limit(rlim_t descriptors)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = descriptors;
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    struct object_cache *cache = object_cache_new();
    struct object *busy = add(cache, 0), *newest = NULL;
    for (uint64_t number = 1; number < 1000; number++) {
        busy->last_used = number;
        newest = add(cache, number);
    }
    assert_non_null(busy->file);
    assert_non_null(newest->file);
    size_t open = object_cache_open_count(cache);
    object_cache_free(cache);
    return open;
}

static void the_limit_of_descriptors_decides_how_many_files_stay_open(UNUSED void **state)
{
    assert_in_range(fill_under_limit(1024), 256, 384);
    assert_in_range(fill_under_limit(4096), 385, 512);
}

static void each_of_many_busy_files_is_closed_once_it_is_modified(UNUSED void **state)
{
    struct object_cache *cache = object_cache_new();
    int fd = memfd_create("program", MFD_CLOEXEC);
    assert_int_equal(write(fd, ELFMAG, SELFMAG), SELFMAG);
    for (uint64_t number = 0; number < 300; number++)
        object_cache_add(cache, &(struct object_identity){.inode = number},
                         open_file_new(fcntl(fd, F_DUPFD_CLOEXEC, 0)), SECOND);
    object_cache_sweep(cache, SECOND, &(object_ids){0});
    assert_int_equal(object_cache_open_count(cache), 300);

    assert_int_equal(futimens(fd, (struct timespec[2]){{.tv_sec = 1}, {.tv_sec = 1}}), 0);
    usleep(250 * MILLISECOND / MICROSECOND); // for the change to come to rest
    object_cache_sweep(cache, SECOND, &(object_ids){0});
    assert_int_equal(object_cache_open_count(cache), 150);
    object_cache_sweep(cache, SECOND, &(object_ids){0});
    assert_int_equal(object_cache_open_count(cache), 0);
    close(fd);
    object_cache_free(cache);
}

static void only_a_fresh_file_that_is_no_longer_run_is_evicted_early(UNUSED void **state)
{
    struct object_cache *cache = object_cache_new();
    struct object *fresh[2];
    for (uint64_t i = 0; i < ARRAY_SIZE(fresh); i++) {
        struct object_identity identity = {.inode = i, .stamp.changed = clock_realtime()};
        fresh[i] = object_cache_add(cache, &identity, open_file_from_bytes("x", 1), 0);
    }
    uint64_t unused_id = fresh[0]->id;
    fresh[1]->users++;
    add(cache, 2);

    object_ids evicted = {0};
    object_cache_sweep(cache, MINUTE, &evicted);
    assert_int_equal(evicted.count, 0);
    object_cache_sweep(cache, 60 * MINUTE, &evicted);
    assert_int_equal(evicted.count, 1);
    assert_int_equal(evicted.items[0], unused_id);
    assert_int_equal(object_cache_count(cache), 2);
    vec_free(&evicted);
    object_cache_free(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_limit_of_descriptors_decides_how_many_files_stay_open),
        cmocka_unit_test(each_of_many_busy_files_is_closed_once_it_is_modified),
        cmocka_unit_test(only_a_fresh_file_that_is_no_longer_run_is_evicted_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
