#include "symbol/split_file.h"

#include <dwarf.h>
#include <stdio.h>

#include "object/debug_sections.h"

// DWARF 5 has eight kinds of section.
#define MAX_COLUMNS 8
#define MAX_SECTION_NAME 32

enum part {
    PART_ENTRIES,
    PART_ABBREVIATIONS,
    PART_STRING_OFFSETS,
    PART_STRINGS,
    LIBDW_PARTS,
    PART_LISTS = LIBDW_PARTS,
    PART_INDEX,
    PART_COUNT,
};

static const char *const suffixes[PART_COUNT + 1] = {
    [PART_ENTRIES] = "info.dwo",
    [PART_ABBREVIATIONS] = "abbrev.dwo",
    [PART_STRING_OFFSETS] = "str_offsets.dwo",
    [PART_STRINGS] = "str.dwo",
    [PART_LISTS] = "rnglists.dwo",
    [PART_INDEX] = "cu_index",
};

// In a package's index. Version 2 means macros by the number of the lists, and has no use for them.
static const uint32_t column_ids[PART_COUNT] = {
    [PART_ENTRIES] = DW_SECT_INFO,
    [PART_ABBREVIATIONS] = DW_SECT_ABBREV,
    [PART_STRING_OFFSETS] = DW_SECT_STR_OFFSETS,
    [PART_LISTS] = DW_SECT_RNGLISTS,
};

struct parts {
    struct reader of[PART_COUNT];
};

struct split_file {
    struct elf_file *elf;
    struct debug_sections storage;
    struct parts whole;
};

// libdw reads packages only from 0.191 on. So it is shown an ELF file that has no more than
// headers, and whose sections are then pointed at one unit's parts.
struct view {
    Elf64_Ehdr header;
    Elf64_Shdr sections[LIBDW_PARTS + 2]; // the empty one, the parts, and the names
    char names[LIBDW_PARTS + 1][MAX_SECTION_NAME];
    Elf *elf;
    Dwarf *dwarf;
};

struct split_file *split_file_open(int fd, enum debug_notice *problem)
{
    CLEANUP(split_file_freep) struct split_file *file = NEW(struct split_file);
    file->elf = elf_file_open(fd, NULL);
    *problem = NOTICE_DAMAGED_DWARF;
    if (!file->elf || !debug_sections_prepare(&file->storage, file->elf, suffixes, problem))
        return NULL;
    for (size_t part = 0; part < PART_COUNT; part++)
        file->whole.of[part] = debug_section_bytes(file->elf, suffixes[part]);
    // libdw would read the last string past the end of its section.
    struct reader *strings = &file->whole.of[PART_STRINGS];
    while (strings->size && strings->data[strings->size - 1])
        strings->size--;
    return TAKE_PTR(file);
}

void split_file_free(struct split_file *file)
{
    elf_file_freep(&file->elf);
    debug_sections_free(&file->storage);
    free(file);
}

void split_file_release_pages(const struct split_file *file)
{
    elf_file_release_pages(file->elf);
}

static void describe_view(struct view *view)
{
    view->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct view, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = ARRAY_SIZE(view->sections),
        .e_shstrndx = LIBDW_PARTS + 1,
    };
    for (size_t part = 0; part < LIBDW_PARTS; part++) {
        snprintf(view->names[part + 1], MAX_SECTION_NAME, ".debug_%s", suffixes[part]);
        view->sections[part + 1] = (Elf64_Shdr){
            .sh_name = (part + 1) * MAX_SECTION_NAME, .sh_type = SHT_PROGBITS, .sh_size = 1};
    }
    view->sections[LIBDW_PARTS + 1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                   .sh_offset = offsetof(struct view, names),
                                                   .sh_size = sizeof(view->names)};
}

static bool view_begin(struct view *view, const struct parts *parts)
{
    describe_view(view);
    view->elf = elf_memory((char *)view, offsetof(struct view, elf));
    for (size_t part = 0; part < LIBDW_PARTS; part++) {
        if (!debug_section_point_at(elf_getscn(view->elf, part + 1), parts->of[part]))
            return false;
    }
    view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
    return view->dwarf;
}

static void view_end(struct view *view)
{
    dwarf_end(view->dwarf);
    elf_end(view->elf);
}

// The part of a section that begins where the skeleton's attribute says, or all if it has none.
static struct reader part_from(struct reader section, Dwarf_Die *root, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (dwarf_attr(root, name, &attribute) && dwarf_formudata(&attribute, &offset) != 0)
        return (struct reader){0};
    reader_seek(&section, offset);
    return reader_slice(&section, reader_left(&section));
}

static void find_tables(struct split_tables *tables, const struct parts *parts,
                        struct skeleton *skeleton)
{
    Dwarf_Die *root = &skeleton->root;
    bool is_standard = tables->version >= 5;
    tables->entries = parts->of[PART_ENTRIES];
    tables->addresses =
        part_from(skeleton->addresses, root, is_standard ? DW_AT_addr_base : DW_AT_GNU_addr_base);
    tables->lists = is_standard ? parts->of[PART_LISTS]
                                : part_from(skeleton->ranges, root, DW_AT_GNU_ranges_base);
    dwarf_lowpc(root, &tables->base);
}

static struct dwarf_unit *read_unit(const struct parts *parts, struct skeleton *skeleton)
{
    CLEANUP(view_end) struct view view = {0};
    if (!view_begin(&view, parts))
        return NULL;
    struct split_unit unit = {.dwarf = view.dwarf};
    struct split_tables *tables = &unit.tables;
    size_t header_size;
    for (Dwarf_Off header = 0, next;
         dwarf_nextcu(view.dwarf, header, &next, &header_size, NULL, NULL, NULL) == 0 &&
         next > header && dwarf_offdie(view.dwarf, header + header_size, &unit.root);
         header = next) {
        uint64_t id;
        if (dwarf_tag(&unit.root) == DW_TAG_compile_unit &&
            dwarf_cu_info(unit.root.cu, &tables->version, NULL, NULL, NULL, &id,
                          &tables->address_size, &tables->offset_size) == 0 &&
            id == skeleton->id) {
            find_tables(tables, parts, skeleton);
            return dwarf_unit_read_split(&skeleton->root, &unit, skeleton->lines);
        }
    }
    return NULL;
}

// The unit's row in a package's hash table, from 1 up; or 0.
static uint32_t find_row(struct reader ids, struct reader rows, uint64_t id)
{
    uint64_t slots = ids.size / sizeof(uint64_t), slot = id;
    for (uint64_t tried = 0; tried < slots; tried++, slot += id >> 32 | 1) {
        slot &= slots - 1;
        reader_seek(&ids, slot * sizeof(uint64_t));
        reader_seek(&rows, slot * sizeof(uint32_t));
        uint32_t row = reader_u32(&rows);
        if (!row || reader_u64(&ids) == id)
            return row;
    }
    return 0;
}

// Narrows a package's sections to what one unit has put in them.
static bool find_contribution(struct parts *parts, uint64_t id)
{
    struct reader index = parts->of[PART_INDEX];
    uint32_t version = reader_u32(&index);
    uint64_t columns = reader_u32(&index), units = reader_u32(&index), slots = reader_u32(&index);
    struct reader ids = reader_slice(&index, slots * sizeof(uint64_t));
    uint32_t row = find_row(ids, reader_slice(&index, slots * sizeof(uint32_t)), id);
    if ((version != 2 && version != 5) || columns > MAX_COLUMNS || !row || row > units)
        return false;
    uint64_t row_size = columns * sizeof(uint32_t);
    struct reader offsets = reader_at(&index, index.position + row * row_size);
    struct reader sizes = reader_at(&index, index.position + (units + row) * row_size);
    while (columns--) {
        uint32_t kind = reader_u32(&index), offset = reader_u32(&offsets),
                 size = reader_u32(&sizes);
        for (size_t part = 0; kind && part < PART_COUNT; part++) {
            if (column_ids[part] != kind)
                continue;
            reader_seek(&parts->of[part], offset);
            parts->of[part] = reader_slice(&parts->of[part], size);
        }
    }
    return !sizes.failed;
}

struct dwarf_unit *split_file_read_unit(const struct split_file *file, struct skeleton *skeleton)
{
    struct parts parts = file->whole;
    if (parts.of[PART_INDEX].size)
        return find_contribution(&parts, skeleton->id) ? read_unit(&parts, skeleton) : NULL;
    // gcc gives each type unit a section of its own, with the same name.
    struct dwarf_unit *unit = NULL;
    for (Elf_Scn *section = NULL; !unit && debug_section_next(file->elf, suffixes[PART_ENTRIES],
                                                              &section, &parts.of[PART_ENTRIES]);)
        unit = read_unit(&parts, skeleton);
    return unit;
}
