#include "symbol/dwarf_unit.h"

#include <dwarf.h>

#include "base/intern.h"
#include "symbol/demangle.h"

// Namespaces, classes and blocks nest between the inlined calls.
#define MAX_TREE_DEPTH (4 * MAX_INLINE_DEPTH)
// One list can be named by any number of entries.
#define MAX_RANGES_PER_UNIT ((size_t)16 << 20)
// Real chains of origins and specifications have two or three links.
#define MAX_ORIGINS 8
#define NO_SCOPE UINT32_MAX

// A function, or a call that was inlined into its parent.
struct scope {
    uint32_t entry; // its offset from the unit's root
    uint32_t parent;
};

// What a frame is made from.
struct description {
    const char *name;
    uint32_t start_line;
    struct source_position call;
};

struct dwarf_unit {
    Dwarf *dwarf; // NULL if the scopes are described already
    Dwarf_Off root;
    VEC(struct scope) scopes; // each after its parent
    struct ranges ranges;     // of scopes
    struct line_table lines;
    VEC(struct description) descriptions; // of a split unit's scopes
    struct intern names;                  // in those
};

struct walk {
    struct dwarf_unit *unit;
    uint64_t first_code;
    const struct split_tables *split; // NULL in a whole unit
};

struct attributes {
    const char *name, *linkage_name;
    Dwarf_Word start_line, call_file, call_line, call_column;
    Dwarf_Attribute origin;
};

bool dwarf_entry_ranges(Dwarf_Die *entry, uint64_t first_code, struct ranges *ranges,
                        uint32_t value)
{
    size_t before = ranges->all.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t next = 0; ranges->all.count < MAX_RANGES_PER_UNIT &&
                             (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;) {
        if (start >= first_code)
            ranges_add(ranges, start, end - start, value);
    }
    return ranges->all.count > before;
}

static bool add_ranges(const struct walk *walk, Dwarf_Die *entry)
{
    struct ranges *ranges = &walk->unit->ranges;
    uint32_t scope = walk->unit->scopes.count;
    if (!walk->split)
        return dwarf_entry_ranges(entry, walk->first_code, ranges, scope);
    size_t before = ranges->all.count;
    struct split_ranges list = split_ranges_of(walk->split, entry);
    for (struct span range;
         ranges->all.count < MAX_RANGES_PER_UNIT && split_ranges_next(&list, &range);) {
        if (range.start >= walk->first_code)
            ranges_add(ranges, range.start, range.end - range.start, scope);
    }
    return ranges->all.count > before;
}

// Returns the scope of the entry's children.
static uint32_t visit(const struct walk *walk, Dwarf_Die *entry, uint32_t parent)
{
    struct dwarf_unit *unit = walk->unit;
    int tag = dwarf_tag(entry);
    if (tag == DW_TAG_subprogram)
        parent = NO_SCOPE;
    else if (tag != DW_TAG_inlined_subroutine || parent == NO_SCOPE)
        return parent;
    bool has_code = (dwarf_hasattr(entry, DW_AT_low_pc) || dwarf_hasattr(entry, DW_AT_ranges)) &&
                    add_ranges(walk, entry);
    // An inlined call without code of its own may still be the parent of some.
    if (!has_code && tag == DW_TAG_subprogram)
        return NO_SCOPE;
    vec_push(&unit->scopes, (struct scope){dwarf_dieoffset(entry) - unit->root, parent});
    return unit->scopes.count - 1;
}

// Visits an entry and its later siblings, and returns where the zero that ends them lies, or NULL.
// Going on from there reads each entry once; asking a parent for its sibling would read all its
// children again.
static uint8_t *visit_siblings(const struct walk *walk, Dwarf_Die entry, uint32_t parent, int depth)
{
    for (;;) {
        uint32_t scope = visit(walk, &entry, parent);
        Dwarf_Die next = {0};
        if (depth < MAX_TREE_DEPTH && dwarf_child(&entry, &next) == 0) {
            uint8_t *end = visit_siblings(walk, next, scope, depth + 1);
            if (!end || !dwarf_die_addr_die(walk->unit->dwarf, end + 1, &next) ||
                next.cu != entry.cu)
                return NULL;
            if (!end[1])
                return end + 1;
        } else {
            int result = dwarf_siblingof(&entry, &next);
            if (result != 0)
                return result > 0 ? next.addr : NULL;
        }
        if (next.addr <= entry.addr)
            return NULL;
        entry = next;
    }
}

static struct dwarf_unit *read_scopes(Dwarf *dwarf, Dwarf_Die *root, uint64_t first_code,
                                      const struct split_tables *split)
{
    struct dwarf_unit *unit = NEW(struct dwarf_unit);
    unit->dwarf = dwarf;
    unit->root = dwarf_dieoffset(root);
    Dwarf_Die first;
    if (dwarf_child(root, &first) == 0)
        visit_siblings(&(struct walk){unit, first_code, split}, first, NO_SCOPE, 0);
    ranges_sort(&unit->ranges);
    vec_shrink(&unit->scopes);
    return unit;
}

static void read_lines(struct dwarf_unit *unit, Dwarf_Die *root,
                       const struct line_sections *sections)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    const char *directory = dwarf_formstring(dwarf_attr(root, DW_AT_comp_dir, &attribute));
    if (dwarf_formudata(dwarf_attr(root, DW_AT_stmt_list, &attribute), &offset) == 0)
        line_table_read(&unit->lines, sections, offset, directory ? directory : "");
}

struct dwarf_unit *dwarf_unit_read(Dwarf *dwarf, Dwarf_Die *root,
                                   const struct line_sections *sections)
{
    struct dwarf_unit *unit = read_scopes(dwarf, root, sections->first_code, NULL);
    read_lines(unit, root, sections);
    return unit;
}

void dwarf_unit_free(struct dwarf_unit *unit)
{
    vec_free(&unit->scopes);
    ranges_free(&unit->ranges);
    line_table_free(&unit->lines);
    vec_free(&unit->descriptions);
    intern_free(&unit->names);
    free(unit);
}

static void take_text(Dwarf_Attribute *attribute, const char **text)
{
    if (!*text)
        *text = dwarf_formstring(attribute);
}

static void take_number(Dwarf_Attribute *attribute, Dwarf_Word *number)
{
    if (!*number)
        dwarf_formudata(attribute, number);
}

static int take_attribute(Dwarf_Attribute *attribute, void *context)
{
    struct attributes *found = context;
    switch (dwarf_whatattr(attribute)) {
    case DW_AT_name:
        take_text(attribute, &found->name);
        break;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        take_text(attribute, &found->linkage_name);
        break;
    case DW_AT_decl_line:
        take_number(attribute, &found->start_line);
        break;
    case DW_AT_call_file:
        take_number(attribute, &found->call_file);
        break;
    case DW_AT_call_line:
        take_number(attribute, &found->call_line);
        break;
    case DW_AT_call_column:
        take_number(attribute, &found->call_column);
        break;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        found->origin = *attribute;
        break;
    default:
        break;
    }
    return DWARF_CB_OK;
}

static struct description describe(const struct dwarf_unit *unit, const struct scope *scope)
{
    struct attributes found = {0};
    Dwarf_Die entry;
    bool exists = dwarf_offdie(unit->dwarf, unit->root + scope->entry, &entry);
    for (int i = 0; exists && i < MAX_ORIGINS; i++) {
        found.origin.valp = NULL;
        dwarf_getattrs(&entry, take_attribute, &found, 0);
        exists = found.origin.valp && dwarf_formref_die(&found.origin, &entry);
    }
    return (struct description){.name = found.linkage_name ?: found.name,
                                .start_line = found.start_line,
                                .call = {found.call_file, found.call_line, found.call_column}};
}

struct dwarf_unit *dwarf_unit_read_split(Dwarf_Die *skeleton, struct split_unit *split,
                                         const struct line_sections *sections)
{
    struct dwarf_unit *unit =
        read_scopes(split->dwarf, &split->root, sections->first_code, &split->tables);
    read_lines(unit, skeleton, sections);
    vec_reserve(&unit->descriptions, unit->scopes.count);
    VEC_FOREACH (scope, &unit->scopes) {
        struct description description = describe(unit, scope);
        const char *name = description.name ?: "";
        description.name = intern_bytes(
            &unit->names, intern_add(&unit->names, name, strnlen(name, MAX_NAME_LENGTH)));
        vec_push(&unit->descriptions, description);
    }
    unit->dwarf = NULL;
    return unit;
}

static bool is_inside(const struct dwarf_unit *unit, uint32_t scope, uint32_t outer)
{
    while (scope != NO_SCOPE && scope > outer)
        scope = unit->scopes.items[scope].parent;
    return scope == outer;
}

// Of scopes that overlap without nesting (aliases, folded functions), the first wins.
static uint32_t innermost_scope(const struct dwarf_unit *unit, uint64_t address)
{
    uint32_t first = NO_SCOPE;
    const struct range *range;
    struct range_search search = ranges_search(&unit->ranges, address, NULL), again = search;
    while ((range = ranges_next(&search)))
        first = MIN(first, range->value);
    uint32_t innermost = first;
    while ((range = ranges_next(&again))) {
        if (range->value > innermost && is_inside(unit, range->value, first))
            innermost = range->value;
    }
    return innermost;
}

bool dwarf_unit_lookup(const struct dwarf_unit *unit, uint64_t address, frame_list *frames,
                       string_list *texts)
{
    struct source_position position = {.file = UINT32_MAX};
    uint32_t scope = innermost_scope(unit, address);
    if (!line_table_find(&unit->lines, address, &position) && scope == NO_SCOPE)
        return false;
    do {
        struct description description = {0};
        if (scope != NO_SCOPE) {
            description = unit->dwarf ? describe(unit, &unit->scopes.items[scope])
                                      : unit->descriptions.items[scope];
            scope = unit->scopes.items[scope].parent;
        }
        // Past the limit, only the physical function is still added.
        if (frames->count + 1 < MAX_INLINE_DEPTH || scope == NO_SCOPE) {
            char *path = line_table_path(&unit->lines, position.file);
            vec_push(texts, path);
            vec_push(frames,
                     (struct symbol_frame){NULL, description.name, path ? path : "", position.line,
                                           position.column, description.start_line});
        }
        position = description.call;
    } while (scope != NO_SCOPE);
    return true;
}
