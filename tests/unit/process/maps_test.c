#include "unit.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "process/address_space.h"

#define PAGES 64

static void a_line_of_the_text_gives_all_its_fields(UNUSED void **state)
{
    char line[] = "7f00-7f80 r-xp 00002000 fd:1a 1234      /a b\\012c (deleted)\n";
    struct maps_entry entry;
    assert_true(maps_parse_line(line, &entry));
    assert_int_equal(entry.start, 0x7f00);
    assert_int_equal(entry.end, 0x7f80);
    assert_int_equal(entry.offset, 0x2000);
    assert_int_equal(entry.device, makedev(0xfd, 0x1a));
    assert_int_equal(entry.inode, 1234);
    assert_true(entry.is_executable);
    assert_string_equal(entry.path, "/a b\nc (deleted)");
}

static void a_line_that_is_cut_short_is_refused(UNUSED void **state)
{
    const char whole[] = "7f00-7f80 r-xp 00002000 fd:1a 1";
    struct maps_entry entry;
    for (size_t length = 0; length < sizeof(whole) - 1; length++) {
        AUTO_FREE char *line = xstrndup(whole, length);
        assert_false(maps_parse_line(line, &entry));
    }
}

static bool print_entry(void *context, const struct maps_entry *entry)
{
    buffer_printf(context, "%lx %lx %lx %lx %lx %s\n", entry->start, entry->end, entry->offset,
                  entry->device, entry->inode, entry->path);
    return true;
}

static void the_ioctl_and_the_text_agree(UNUSED void **state)
{
    if (!maps_query_is_supported()) {
        print_message("this kernel has no PROCMAP_QUERY\n");
        skip();
    }
    AUTO_CLOSE int file = memfd_create("odd name\nwith a newline", 0);
    assert_true(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED);
    assert_true(mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    AUTO_CLOSE int fd = maps_open(getpid());
    AUTO_BUFFER text = {0};
    AUTO_BUFFER queried = {0};
    assert_int_equal(maps_read(fd, MAPS_TEXT, true, print_entry, &text), 0);
    assert_int_equal(maps_read(fd, MAPS_QUERY, true, print_entry, &queried), 0);
    assert_non_null(strstr(text.data ? text.data : "", "name\nwith"));
    assert_string_equal(text.data, queried.data);
}

static void assert_pages(const struct address_space *space, const uint64_t *inodes,
                         const uint64_t *offsets)
{
    for (uint64_t page = 0; page < PAGES; page++) {
        const struct mapping *mapping = address_space_find(space, page * 4096 + 7);
        assert_int_equal(mapping ? mapping->backing->inode : 0, inodes[page]);
        if (mapping)
            assert_int_equal(mapping_offset_of(mapping, page * 4096), offsets[page]);
    }
}

static void new_mappings_replace_old_ones_but_not_in_a_forked_copy(UNUSED void **state)
{
    struct u64map backings = {0};
    struct address_space *space = NULL;
    uint64_t inodes[2][PAGES] = {0}, offsets[2][PAGES] = {0}, seed = 3;
    for (uint64_t inode = 1; inode < 2000; inode++) {
        struct address_space *child = address_space_share(space);
        memcpy(inodes[1], inodes[0], sizeof(inodes[0]));
        memcpy(offsets[1], offsets[0], sizeof(offsets[0]));
        uint64_t first = next_random(&seed) % PAGES, end = first + 1 + next_random(&seed) % 9;
        struct maps_entry entry = {first * 4096, end * 4096, inode * 4096, inode, .path = "/lib"};
        struct backing *backing = backing_get(&backings, &entry);
        address_space_map(&space, &entry, backing, 0);
        backing_unref(backing);
        for (uint64_t page = first; page < MIN(end, PAGES); page++) {
            inodes[0][page] = inode;
            offsets[0][page] = (inode + page - first) * 4096;
        }
        assert_pages(space, inodes[0], offsets[0]);
        assert_pages(child, inodes[1], offsets[1]);
        address_space_unref(child);
    }
    address_space_unref(space);
    assert_int_equal(backings.count, 0);
    u64map_free(&backings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_of_the_text_gives_all_its_fields),
        cmocka_unit_test(a_line_that_is_cut_short_is_refused),
        cmocka_unit_test(the_ioctl_and_the_text_agree),
        cmocka_unit_test(new_mappings_replace_old_ones_but_not_in_a_forked_copy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
