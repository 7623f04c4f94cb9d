#include "runtime/dotnet/assembly.h"

#include "base/vec.h"

// Compilers write about 700 bytes of headers, and up to five entries for debuggers.
#define MAX_HEADERS_SIZE (2 * KIB)
#define MAX_DEBUG_ENTRIES 16
#define MAX_NESTING 8
#define MAX_IDENTIFIER_SIZE 256

#define PE_SIGNATURE 0x4550
#define PE32_PLUS 0x20b
#define SECTION_HEADER_SIZE 40
#define DEBUG_DIRECTORY 6
#define CLI_DIRECTORY 14
#define CLI_HEADER_SIZE 72
#define CODEVIEW_ENTRY 2
#define EMBEDDED_PDB_ENTRY 17
#define PORTABLE_PDB_VERSION 0x504d
#define VISIBILITY_MASK 7
#define FIRST_NESTED_VISIBILITY 2

struct pe_image {
    uint64_t base;
    struct reader directories, sections;
    bool is_flat; // as in the file, and not with each section at its own address
};

static uint64_t address_of(const struct pe_image *image, uint32_t relative)
{
    if (!image->is_flat)
        return image->base + relative;
    for (struct reader sections = image->sections; reader_left(&sections);) {
        struct reader section = reader_slice(&sections, SECTION_HEADER_SIZE);
        reader_seek(&section, 12);
        uint32_t start = reader_u32(&section), size = reader_u32(&section);
        if (relative - start < size)
            return image->base + reader_u32(&section) + (relative - start);
    }
    return 0;
}

static struct extent directory_of(const struct pe_image *image, size_t index)
{
    struct reader entry = reader_at(&image->directories, index * sizeof(uint64_t));
    uint64_t start = address_of(image, reader_u32(&entry));
    return (struct extent){start, reader_u32(&entry)};
}

static bool read_headers(struct pe_image *image, struct reader headers)
{
    reader_seek(&headers, 0x3c);
    reader_seek(&headers, reader_u32(&headers));
    struct reader file = reader_slice(&headers, 24);
    struct reader count = reader_at(&file, 6), size = reader_at(&file, 20);
    struct reader optional = reader_slice(&headers, reader_u16(&size));
    reader_seek(&optional, reader_u16(&optional) == PE32_PLUS ? 112 : 96);
    image->directories = reader_slice(&optional, reader_left(&optional));
    image->sections = reader_slice(&headers, (uint64_t)reader_u16(&count) * SECTION_HEADER_SIZE);
    return reader_u32(&file) == PE_SIGNATURE && !headers.failed;
}

static bool open_metadata(struct metadata *metadata, struct remote *remote,
                          const struct pe_image *image)
{
    struct {
        uint32_t size, version, metadata;
    } cli;
    uint64_t address = directory_of(image, CLI_DIRECTORY).start;
    return !remote_read(remote, address, &cli, sizeof(cli)).failed && cli.size == CLI_HEADER_SIZE &&
           metadata_open(metadata, &(struct medium){.remote = remote},
                         address_of(image, cli.metadata));
}

static void find_pdb(struct assembly *assembly, struct remote *remote, const struct pe_image *image)
{
    struct {
        uint32_t flags, stamp;
        uint16_t major, minor;
        uint32_t type, size, address, offset;
    } entries[MAX_DEBUG_ENTRIES];
    struct extent directory = directory_of(image, DEBUG_DIRECTORY);
    size_t size =
        remote_read_some(remote, directory.start, entries, MIN(directory.size, sizeof(entries)));
    for (size_t i = 0; i < size / sizeof(*entries); i++) {
        uint64_t data = address_of(image, entries[i].address);
        if (entries[i].type == EMBEDDED_PDB_ENTRY)
            assembly->embedded_pdb = (struct extent){data, entries[i].size};
        if (entries[i].type != CODEVIEW_ENTRY || entries[i].minor != PORTABLE_PDB_VERSION)
            continue;
        // A signature, a GUID, an age and the path.
        const size_t word = sizeof(uint32_t), guid_size = PDB_ID_SIZE - word;
        if (!remote_read(remote, data + word, assembly->pdb_id, guid_size).failed)
            assembly->pdb_path = data + word + guid_size + word;
        memcpy(assembly->pdb_id + guid_size, &entries[i].stamp, word);
    }
}

bool assembly_open(struct assembly *assembly, struct remote *remote, uint64_t base)
{
    *assembly = (struct assembly){.base = base};
    uint8_t bytes[MAX_HEADERS_SIZE];
    struct pe_image image = {.base = base};
    if (!read_headers(&image,
                      reader_of(bytes, remote_read_some(remote, base, bytes, sizeof(bytes)))))
        return false;
    // An image with compiled code is laid out, and others mostly stay flat.
    if (!open_metadata(&assembly->metadata, remote, &image)) {
        image.is_flat = true;
        if (!open_metadata(&assembly->metadata, remote, &image))
            return false;
    }
    find_pdb(assembly, remote, &image);
    return true;
}

struct naming {
    const struct metadata *metadata;
    struct medium medium;
    struct buffer *name;
};

static bool read_row(const struct naming *naming, enum metadata_table table, uint32_t row,
                     uint32_t *columns)
{
    return metadata_row(naming->metadata, &naming->medium, table, row, columns);
}

static bool add_string(const struct naming *naming, uint32_t index, const char *suffix)
{
    char text[MAX_IDENTIFIER_SIZE];
    const struct extent *heap = &naming->metadata->strings;
    if (index >= heap->size ||
        !*remote_string(naming->medium.remote, heap->start + index, text, sizeof(text)))
        return false;
    buffer_puts(naming->name, text);
    buffer_puts(naming->name, suffix);
    return true;
}

static uint32_t outer_type(const struct naming *naming, uint32_t type)
{
    uint32_t row[MAX_COLUMNS];
    size_t before =
        COUNT_LEADING(i, naming->metadata->rows[TABLE_NESTING],
                      read_row(naming, TABLE_NESTING, i + 1, row) && row[NESTING_INNER] < type);
    return read_row(naming, TABLE_NESTING, before + 1, row) && row[NESTING_INNER] == type
               ? row[NESTING_OUTER]
               : 0;
}

static bool add_type(const struct naming *naming, uint32_t type, const uint32_t *row, size_t depth)
{
    uint32_t outer_row[MAX_COLUMNS];
    if ((row[TYPE_FLAGS] & VISIBILITY_MASK) >= FIRST_NESTED_VISIBILITY) {
        uint32_t outer = depth < MAX_NESTING ? outer_type(naming, type) : 0;
        if (!read_row(naming, TABLE_TYPE, outer, outer_row) ||
            !add_type(naming, outer, outer_row, depth + 1))
            return false;
    }
    if (row[TYPE_NAMESPACE])
        add_string(naming, row[TYPE_NAMESPACE], ".");
    return add_string(naming, row[TYPE_NAME], depth ? "+" : ".");
}

bool assembly_name_method(const struct assembly *assembly, struct remote *remote, uint32_t type,
                          uint32_t method, struct buffer *name)
{
    struct naming naming = {&assembly->metadata, {.remote = remote}, name};
    uint32_t row[MAX_COLUMNS], next[MAX_COLUMNS];
    return read_row(&naming, TABLE_TYPE, type, row) && row[TYPE_FIRST_METHOD] <= method &&
           (!read_row(&naming, TABLE_TYPE, type + 1, next) || method < next[TYPE_FIRST_METHOD]) &&
           add_type(&naming, type, row, 0) && read_row(&naming, TABLE_METHOD, method, row) &&
           add_string(&naming, row[METHOD_NAME], "");
}
