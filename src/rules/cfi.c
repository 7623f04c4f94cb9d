#include "rules/cfi.h"

#include <dwarf.h>

// Chromium has about a million.
#define MAX_FUNCTIONS (4 * MIB)
// Positions in a section take 31 bits.
#define MAX_SECTION_SIZE ((size_t)INT32_MAX)
// A real one has under 50 bytes, and one may be read anew for each function.
#define MAX_COMMON_SIZE KIB
// Linkers merge equal ones, which leaves about three.
#define CACHED_COMMONS 4
// A linker may keep the entries of functions that are empty, beside a real one.
#define MAX_EQUAL_STARTS 8

// Of the search table in .eh_frame_hdr, in the one encoding that linkers use.
struct header_entry {
    int32_t start, entry;
};

struct index_entry {
    uint64_t start, position;
};

struct cached_common {
    size_t position;
    bool is_sound;
    struct cfi_common common;
};

struct cfi {
    struct cfi_section section;
    bool is_eh_frame;
    // The functions in order: the file's own table, or else one that was made from the section.
    size_t count;
    const uint8_t *header_table;
    uint64_t header_address;
    VEC(struct index_entry) index;
    size_t last_found; // the one after it is most often wanted next
    struct cached_common commons[CACHED_COMMONS];
    size_t commons_read;
};

// A CIE or an FDE.
struct entry {
    struct reader body; // after its ID; positions are those in the section
    bool is_common;
    uint64_t common_position;
};

static bool read_entry(const struct cfi *cfi, uint64_t position, struct entry *entry)
{
    struct reader body = reader_at(&cfi->section.bytes, position);
    uint64_t length = reader_u32(&body);
    bool is_wide = length == UINT32_MAX;
    if (is_wide)
        length = reader_u64(&body);
    if (!length || length > reader_left(&body))
        return false;
    body.size = body.position + length;
    uint64_t id_position = body.position, id = is_wide ? reader_u64(&body) : reader_u32(&body);
    *entry = (struct entry){
        .body = body,
        .is_common = id == (cfi->is_eh_frame ? 0
                            : is_wide        ? UINT64_MAX
                                             : UINT32_MAX),
        .common_position = cfi->is_eh_frame ? id_position - id : id,
    };
    return !body.failed;
}

static bool read_augmentation(const struct cfi_section *section, const char *letters,
                              struct reader *body, struct cfi_common *common)
{
    common->has_extra_data = *letters == 'z';
    struct reader data = reader_slice(body, common->has_extra_data ? reader_uleb(body) : 0);
    for (letters += common->has_extra_data; *letters; letters++) {
        if (*letters == 'R')
            common->address_encoding = reader_u8(&data);
        else if (*letters == 'S')
            common->is_signal_frame = true;
        else if (*letters == 'L')
            reader_u8(&data);
        else if (*letters == 'P')
            cfi_read_number(section, &data, reader_u8(&data));
        else if (*letters != 'B' && *letters != 'G') // arm64's second key, and its tagged stacks
            return false;
    }
    return !data.failed;
}

static bool read_common(const struct cfi *cfi, uint64_t position, struct cfi_common *common)
{
    struct entry entry;
    if (!read_entry(cfi, position, &entry) || !entry.is_common ||
        reader_left(&entry.body) > MAX_COMMON_SIZE)
        return false;
    struct reader *body = &entry.body;
    *common = (struct cfi_common){.section = &cfi->section, .address_encoding = DW_EH_PE_absptr};
    uint8_t version = reader_u8(body);
    const char *letters = reader_string(body);
    if (version != 1 && version != 3 && version != 4)
        return false;
    // The sizes of an address and of a segment selector.
    if (version == 4 && (reader_u8(body) != cfi->section.arch->word_size || reader_u8(body)))
        return false;
    common->code_factor = reader_uleb(body);
    common->data_factor = reader_sleb(body);
    common->return_column = version == 1 ? reader_u8(body) : reader_uleb(body);
    if (!read_augmentation(&cfi->section, letters, body, common) || body->failed)
        return false;
    cfi_common_start(common, *body);
    return true;
}

static const struct cfi_common *find_common(struct cfi *cfi, uint64_t position)
{
    struct cached_common *cached = NULL;
    for (size_t i = 0; !cached && i < MIN(cfi->commons_read, CACHED_COMMONS); i++) {
        if (cfi->commons[i].position == position)
            cached = &cfi->commons[i];
    }
    if (!cached) {
        cached = &cfi->commons[cfi->commons_read++ % CACHED_COMMONS];
        cached->position = position;
        cached->is_sound = read_common(cfi, position, &cached->common);
    }
    return cached->is_sound ? &cached->common : NULL;
}

static bool read_function(struct cfi *cfi, struct entry *entry, struct cfi_function *function)
{
    const struct cfi_common *common =
        entry->is_common ? NULL : find_common(cfi, entry->common_position);
    if (!common)
        return false;
    struct reader *body = &entry->body;
    function->common = common;
    function->start = cfi_read_address(&cfi->section, body, common->address_encoding);
    function->end =
        function->start + cfi_read_number(&cfi->section, body, common->address_encoding);
    if (common->has_extra_data)
        reader_bytes(body, reader_uleb(body));
    function->instructions = *body;
    return !body->failed && function->start < function->end;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct index_entry *)a)->start, ((const struct index_entry *)b)->start);
}

static void make_index(struct cfi *cfi)
{
    struct entry entry;
    for (size_t position = 0; cfi->index.count < MAX_FUNCTIONS && read_entry(cfi, position, &entry);
         position = entry.body.size) {
        // A function that the linker has dropped is left at 0, where it would cover others.
        struct cfi_function function;
        if (read_function(cfi, &entry, &function) && function.start)
            vec_push(&cfi->index, {function.start, position});
    }
    vec_sort(&cfi->index, compare_starts);
    cfi->count = cfi->index.count;
}

static bool set_section(struct cfi *cfi, struct reader bytes, uint64_t address)
{
    cfi->section.bytes = reader_slice(&bytes, MIN(reader_left(&bytes), MAX_SECTION_SIZE));
    cfi->section.address = address;
    return cfi->section.bytes.size;
}

// As a program's own unwinder does, this needs no section headers.
static void read_header(struct cfi *cfi, const struct elf_file *file, uint64_t address)
{
    struct cfi_section header = {
        .bytes = elf_file_at_address(file, address), .address = address, .arch = cfi->section.arch};
    struct reader *bytes = &header.bytes;
    uint8_t version = reader_u8(bytes), pointer_encoding = reader_u8(bytes);
    uint8_t count_encoding = reader_u8(bytes), table_encoding = reader_u8(bytes);
    uint64_t section = cfi_read_address(&header, bytes, pointer_encoding);
    if (version != 1 || bytes->failed ||
        !set_section(cfi, elf_file_at_address(file, section), section) ||
        table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return;
    uint64_t count = cfi_read_address(&header, bytes, count_encoding);
    if (!count || count > reader_left(bytes) / sizeof(struct header_entry))
        return;
    cfi->count = count;
    cfi->header_table = reader_bytes(bytes, count * sizeof(struct header_entry));
    cfi->header_address = address;
}

struct cfi *cfi_open_eh_frame(const struct elf_file *file, const struct arch *arch)
{
    struct cfi *cfi = NEW(struct cfi);
    cfi->section.arch = arch;
    cfi->is_eh_frame = true;
    VEC_FOREACH (segment, &file->segments) {
        if (segment->p_type == PT_GNU_EH_FRAME && !cfi->header_table)
            read_header(cfi, file, segment->p_vaddr);
    }
    if (cfi->header_table)
        return cfi;
    GElf_Shdr header;
    if (elf_file_find_section(file, ".eh_frame", &header))
        set_section(cfi, elf_file_section_bytes(file, &header), header.sh_addr);
    if (!cfi->section.bytes.size) {
        cfi_free(cfi);
        return NULL;
    }
    make_index(cfi);
    return cfi;
}

static struct cfi *open_section(struct reader section, uint64_t address, bool is_eh_frame,
                                const struct arch *arch)
{
    if (!reader_left(&section))
        return NULL;
    struct cfi *cfi = NEW(struct cfi);
    cfi->section.arch = arch;
    cfi->is_eh_frame = is_eh_frame;
    set_section(cfi, section, address);
    make_index(cfi);
    return cfi;
}

struct cfi *cfi_open_bare_eh_frame(struct reader section, uint64_t address, const struct arch *arch)
{
    return open_section(section, address, true, arch);
}

struct cfi *cfi_open_debug_frame(struct reader section, const struct arch *arch)
{
    return open_section(section, 0, false, arch);
}

void cfi_free(struct cfi *cfi)
{
    if (!cfi)
        return;
    vec_free(&cfi->index);
    free(cfi);
}

static struct index_entry index_entry_at(const struct cfi *cfi, size_t i)
{
    if (i >= cfi->count)
        return (struct index_entry){.start = UINT64_MAX};
    if (!cfi->header_table)
        return cfi->index.items[i];
    struct header_entry entry;
    memcpy(&entry, cfi->header_table + i * sizeof(entry), sizeof(entry));
    return (struct index_entry){.start = cfi->header_address + entry.start,
                                .position =
                                    cfi->header_address + entry.entry - cfi->section.address};
}

// How many functions start at or before an address.
static size_t count_before(const struct cfi *cfi, uint64_t address)
{
    for (size_t count = cfi->last_found; count && count <= cfi->last_found + 1; count++) {
        if (index_entry_at(cfi, count - 1).start <= address &&
            address < index_entry_at(cfi, count).start)
            return count;
    }
    return COUNT_LEADING(i, cfi->count, index_entry_at(cfi, i).start <= address);
}

bool cfi_find_function(struct cfi *cfi, uint64_t address, struct cfi_function *function)
{
    size_t before = cfi->last_found = count_before(cfi, address);
    // Whatever the order of the table, the search ends before an entry that starts later.
    uint64_t next_start = index_entry_at(cfi, before).start;
    uint64_t last_end = 0;
    for (size_t back = 1; back <= MIN(before, MAX_EQUAL_STARTS); back++) {
        struct index_entry found = index_entry_at(cfi, before - back);
        struct entry entry;
        if (found.start != index_entry_at(cfi, before - 1).start)
            break;
        if (!read_entry(cfi, found.position, &entry) || !read_function(cfi, &entry, function) ||
            function->start > address)
            continue;
        if (address < function->end) {
            function->end = MIN(function->end, next_start);
            return true;
        }
        last_end = MAX(last_end, function->end);
    }
    function->start = last_end;
    function->end = next_start;
    return false;
}
