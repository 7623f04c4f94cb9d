#include "runtime/dotnet/layout.h"

#include <jansson.h>

#define VERSION_MARK "@(#)Version "
#define DESCRIPTOR_MARK "{\"version\":0,\"baseline\":"
// It has about 10 KiB.
#define MAX_DESCRIPTOR_SIZE (64 * KIB)
#define MAX_SEARCHED_SEGMENTS 16

static const struct {
    const char *type, *name;
    uint16_t offset;
} fields[] = {
#define ROW(name, ...) {__VA_ARGS__},
    CLR_FIELDS(ROW)
#undef ROW
};

// No symbol leads to the version, nor to the descriptor in every build. Returns the rest of the
// segment from the mark on.
static struct reader find_text(const struct elf_file *file, const char *mark)
{
    for (size_t i = 0; i < MIN(file->segments.count, MAX_SEARCHED_SEGMENTS); i++) {
        const GElf_Phdr *segment = &file->segments.items[i];
        struct reader at = reader_at(&file->image, segment->p_offset);
        struct reader bytes = reader_slice(&at, segment->p_filesz);
        const uint8_t *found = segment->p_type == PT_LOAD && reader_left(&bytes)
                                   ? memmem(bytes.data, bytes.size, mark, strlen(mark))
                                   : NULL;
        if (found)
            return reader_at(&bytes, found - bytes.data);
    }
    return (struct reader){.failed = true};
}

static uint16_t offset_of(const json_t *types, enum clr_field field)
{
    const json_t *value =
        json_object_get(json_object_get(types, fields[field].type), fields[field].name);
    if (json_is_array(value))
        value = json_array_get(value, 0);
    return json_is_integer(value) ? json_integer_value(value) : fields[field].offset;
}

void clr_layout_find(struct clr_layout *layout, const struct elf_file *file)
{
    struct reader version = find_text(file, VERSION_MARK);
    reader_bytes(&version, strlen(VERSION_MARK));
    layout->version = strtoul(reader_string(&version), NULL, 10);
    struct reader found = find_text(file, DESCRIPTOR_MARK);
    const char *text = reader_string(&found);
    // Left to itself, it would open a file for a seed.
    json_object_seed(1);
    json_auto_t *descriptor = json_loadb(text, strnlen(text, MAX_DESCRIPTOR_SIZE), 0, NULL);
    for (size_t i = 0; i < CLR_FIELD_COUNT; i++)
        layout->offsets[i] = offset_of(json_object_get(descriptor, "types"), i);
    // The host of single-file programs may lack it. Since version 9 a method has one more word.
    if (!descriptor && layout->version > CLR_OLDEST_VERSION)
        layout->offsets[CLR_METHOD_NAME] += sizeof(uint64_t);
}
