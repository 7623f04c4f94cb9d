// Any bytes as the text of /proc/PID/maps, and its mappings into an address space.
#include "fuzz.h"
#include "process/address_space.h"

struct process_picture {
    struct u64map backings;
    struct address_space *space, *parent;
};

static bool add_mapping(void *context, const struct maps_entry *entry)
{
    struct process_picture *picture = context;
    REQUIRE(entry->start < entry->end && strlen(entry->path) < PATH_MAX);
    // Some lines stand for a fork as well.
    if (!entry->is_executable) {
        address_space_unref(picture->parent);
        picture->parent = address_space_share(picture->space);
    }
    struct backing *backing = backing_get(&picture->backings, entry);
    REQUIRE(backing_name_length(backing) <= strlen(backing->path));
    address_space_map(&picture->space, entry, backing, 0);
    REQUIRE(address_space_find(picture->space, entry->start)->backing == backing);
    REQUIRE(address_space_find(picture->space, entry->end - 1)->start == entry->start);
    backing_unref(backing);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = fuzz_file(data, size);
    struct process_picture picture = {0};
    REQUIRE(maps_read(fd, MAPS_TEXT, false, add_mapping, &picture) == 0);
    size_t count;
    const struct mapping *mappings = address_space_mappings(picture.space, &count);
    for (size_t i = 1; i < count; i++)
        REQUIRE(mappings[i].start < mappings[i].end && mappings[i].end <= mappings[i - 1].start);
    address_space_unref(picture.space);
    address_space_unref(picture.parent);
    REQUIRE(picture.backings.count == 0);
    u64map_free(&picture.backings);
    return 0;
}
