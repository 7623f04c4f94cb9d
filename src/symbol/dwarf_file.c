#include "symbol/dwarf_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "base/u64map.h"
#include "object/debug_sections.h"
#include "symbol/split_search.h"

struct unit_slot {
    Dwarf_Off header;
    struct dwarf_unit *decoded;
    bool was_tried;
};

struct dwarf_file {
    const struct debug_source *source;
    Dwarf *dwarf, *supplement;
    struct elf_file *supplement_file;
    struct debug_sections storage;
    struct line_sections sections;
    struct reader addresses, ranges; // for split units
    struct split_search split;
    VEC(struct unit_slot) units;
    struct ranges listed; // the units in .debug_aranges, which clang does not write
    struct ranges others; // read when an address is in none of those
    bool has_read_others;
    uint32_t notices_given;
};

static void notice(struct dwarf_file *dwarf, enum debug_notice kind)
{
    if (!(dwarf->notices_given & 1U << kind))
        debug_source_notice(dwarf->source, kind);
    dwarf->notices_given |= 1U << kind;
}

static Dwarf *begin(struct dwarf_file *dwarf, struct elf_file *file)
{
    static const char *const needed[] = {"abbrev", "addr",        "aranges", "info",
                                         "line",   "line_str",    "ranges",  "rnglists",
                                         "str",    "str_offsets", NULL};
    enum debug_notice problem = NOTICE_DAMAGED_DWARF;
    Dwarf *opened = debug_sections_prepare(&dwarf->storage, file, needed, &problem)
                        ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL)
                        : NULL;
    if (!opened)
        notice(dwarf, problem);
    return opened;
}

// Left to itself, libdw would open whatever lies at the path that the file names.
static bool attach_supplement(struct dwarf_file *dwarf, const struct elf_file *file)
{
    const char *path;
    const void *bytes;
    GElf_Shdr header;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf->dwarf, &path, &bytes);
    if (size == 0 && !elf_file_find_section(file, ".debug_sup", &header))
        return true;
    if (size > 0 && size <= MAX_BUILD_ID_SIZE) {
        struct build_id id = {.size = size};
        memcpy(id.bytes, bytes, size);
        dwarf->supplement_file = debug_file_open_supplement(&id, path, dwarf->source);
    }
    if (!dwarf->supplement_file) {
        notice(dwarf, NOTICE_NO_SUPPLEMENT);
        return false;
    }
    // A supplement has none of its own.
    if (elf_file_find_section(dwarf->supplement_file, ".gnu_debugaltlink", &header))
        return false;
    dwarf->supplement = begin(dwarf, dwarf->supplement_file);
    dwarf_setalt(dwarf->dwarf, dwarf->supplement);
    return dwarf->supplement;
}

// Linkers give the functions that they discard the address 0 or 1.
static uint64_t first_code_address(const struct elf_file *file)
{
    uint64_t first = UINT64_MAX;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
            first = MIN(first, header.sh_addr);
    }
    return first == UINT64_MAX ? 2 : first;
}

// libdw's reader gives up on all the sets if one is damaged.
static void read_listed_units(struct dwarf_file *dwarf, struct reader section)
{
    while (reader_left(&section)) {
        size_t start = section.position;
        uint64_t size = reader_u32(&section);
        size_t offset_size = size == UINT32_MAX ? 8 : 4;
        size = offset_size == 8 ? reader_u64(&section) : size;
        size_t prefix = section.position - start;
        struct reader set = reader_slice(&section, size);
        uint16_t version = reader_u16(&set);
        struct unit_slot unit = {.header = reader_uint(&set, offset_size)};
        size_t word = reader_u8(&set);
        if (reader_u8(&set) || version != 2 || (word != 4 && word != 8))
            break;
        reader_seek(&set, roundup(prefix + set.position, 2 * word) - prefix);
        while (reader_left(&set)) {
            uint64_t address = reader_uint(&set, word), length = reader_uint(&set, word);
            if (address >= dwarf->sections.first_code)
                ranges_add(&dwarf->listed, address, length, dwarf->units.count);
        }
        vec_push(&dwarf->units, unit);
    }
    ranges_sort(&dwarf->listed);
}

// libdw reaches a unit through the lengths of all before it, so one absurd length would hide the
// rest. .debug_aranges tells where the next unit starts.
static void mend_unit_lengths(struct dwarf_file *dwarf, const struct elf_file *file)
{
    struct reader info = debug_section_bytes(file, "info");
    for (size_t i = 0; i + 1 < dwarf->units.count; i++) {
        uint64_t start = dwarf->units.items[i].header, next = dwarf->units.items[i + 1].header;
        struct reader unit = reader_at(&info, start);
        uint64_t size = reader_u32(&unit);
        size = size == UINT32_MAX ? reader_u64(&unit) : size;
        if (size > reader_left(&unit) && next < info.size && start < next && start + 4 < next)
            debug_sections_patch_info(&dwarf->storage, file, start, next - start - 4);
    }
}

struct dwarf_file *dwarf_file_open(struct elf_file *file, const struct debug_source *source)
{
    if (!debug_contents_of(file).has_dwarf)
        return NULL;
    CLEANUP(dwarf_file_freep) struct dwarf_file *dwarf = NEW(struct dwarf_file);
    dwarf->source = dwarf->split.source = source;
    dwarf->dwarf = begin(dwarf, file);
    if (!dwarf->dwarf || !attach_supplement(dwarf, file))
        return NULL;
    dwarf->sections = (struct line_sections){
        debug_section_bytes(file, "line"), debug_section_bytes(file, "line_str"),
        debug_section_bytes(file, "str"), first_code_address(file)};
    dwarf->addresses = debug_section_bytes(file, "addr");
    dwarf->ranges = debug_section_bytes(file, "ranges");
    read_listed_units(dwarf, debug_section_bytes(file, "aranges"));
    mend_unit_lengths(dwarf, file);
    return TAKE_PTR(dwarf);
}

void dwarf_file_free(struct dwarf_file *dwarf)
{
    VEC_FOREACH (unit, &dwarf->units) {
        if (unit->decoded)
            dwarf_unit_free(unit->decoded);
    }
    vec_free(&dwarf->units);
    ranges_free(&dwarf->listed);
    ranges_free(&dwarf->others);
    split_search_free(&dwarf->split);
    dwarf_end(dwarf->dwarf);
    dwarf_end(dwarf->supplement);
    elf_file_freep(&dwarf->supplement_file);
    debug_sections_free(&dwarf->storage);
    free(dwarf);
}

void dwarf_file_release_pages(const struct dwarf_file *dwarf)
{
    if (dwarf->supplement_file)
        elf_file_release_pages(dwarf->supplement_file);
    split_search_release_pages(&dwarf->split);
}

// Behind a unit with a wrong length, libdw would read an entry as a part of that unit.
static bool find_root(struct dwarf_file *dwarf, Dwarf_Off header, Dwarf_Die *root)
{
    Dwarf_Off next;
    size_t size;
    if (dwarf_nextcu(dwarf->dwarf, header, &next, &size, NULL, NULL, NULL) == 0 &&
        dwarf_offdie(dwarf->dwarf, header + size, root) && dwarf_cuoffset(root) == size)
        return true;
    notice(dwarf, NOTICE_DAMAGED_DWARF);
    return false;
}

static void read_other_units(struct dwarf_file *dwarf)
{
    dwarf->has_read_others = true;
    struct u64map listed = {0};
    VEC_FOREACH (unit, &dwarf->units)
        u64map_put(&listed, unit->header, dwarf);
    Dwarf_Die root;
    for (Dwarf_Off header = 0, next;
         dwarf_nextcu(dwarf->dwarf, header, &next, NULL, NULL, NULL, NULL) == 0 && next > header;
         header = next) {
        if (u64map_get(&listed, header))
            continue;
        if (!find_root(dwarf, header, &root))
            break;
        if (dwarf_entry_ranges(&root, dwarf->sections.first_code, &dwarf->others,
                               dwarf->units.count))
            vec_push(&dwarf->units, (struct unit_slot){.header = header});
    }
    u64map_free(&listed);
    ranges_sort(&dwarf->others);
}

static struct dwarf_unit *read_split_unit(struct dwarf_file *dwarf, Dwarf_Die *root)
{
    struct skeleton skeleton = {.root = *root,
                                .addresses = dwarf->addresses,
                                .ranges = dwarf->ranges,
                                .lines = &dwarf->sections};
    struct dwarf_unit *unit = split_search_read_unit(&dwarf->split, &skeleton);
    if (unit)
        return unit;
    // clang can leave the inlined calls in the skeleton. Without them, the lines of an inlined
    // function would pass for its caller's.
    if (dwarf_haschildren(root) > 0)
        return dwarf_unit_read(dwarf->dwarf, root, &dwarf->sections);
    notice(dwarf, dwarf->split.problem);
    return NULL;
}

static const struct dwarf_unit *decode(struct dwarf_file *dwarf, struct unit_slot *unit)
{
    Dwarf_Die root;
    if (!unit->was_tried && find_root(dwarf, unit->header, &root))
        unit->decoded = split_is_skeleton(&root)
                            ? read_split_unit(dwarf, &root)
                            : dwarf_unit_read(dwarf->dwarf, &root, &dwarf->sections);
    unit->was_tried = true;
    return unit->decoded;
}

// Each unit that compiled a C++ inline function may claim the one copy that the linker kept, which
// is the first unit's.
static struct unit_slot *find_unit(struct dwarf_file *dwarf, const struct ranges *ranges,
                                   uint64_t address, struct span *span)
{
    uint32_t first = UINT32_MAX;
    struct range_search search = ranges_search(ranges, address, span);
    for (const struct range *range; (range = ranges_next(&search));)
        first = MIN(first, range->value);
    return first == UINT32_MAX ? NULL : &dwarf->units.items[first];
}

void dwarf_file_lookup(struct dwarf_file *dwarf, uint64_t address, struct span *span,
                       frame_list *frames, string_list *texts)
{
    struct unit_slot *slot = find_unit(dwarf, &dwarf->listed, address, span);
    if (!slot && !dwarf->has_read_others)
        read_other_units(dwarf);
    if (!slot)
        slot = find_unit(dwarf, &dwarf->others, address, span);
    const struct dwarf_unit *unit = slot ? decode(dwarf, slot) : NULL;
    if (unit) {
        span_narrow(span, address, address, 1);
        dwarf_unit_lookup(unit, address, frames, texts);
    }
}

Dwarf *dwarf_file_handle(const struct dwarf_file *dwarf)
{
    return dwarf->dwarf;
}
