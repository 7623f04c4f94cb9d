#include "probe/dwarf_search.h"

#include <dwarf.h>

#include "base/text.h"
#include "symbol/demangle.h"

// Real nesting stays below 200, even in Rust.
#define MAX_DEPTH 1024
#define MAX_RANGES 65536
#define MAX_ORIGIN_LINKS 8

struct search {
    struct name_match *match;
    holder_list *holders;
    struct u64map verdicts; // by abstract origin, within one unit
    size_t copy_count;
    bool has_methods; // whether the unit's types can hold functions
};

uint64_t die_number(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    Dwarf_Word number = 0;
    dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &number);
    return number;
}

const char *die_file(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &value), &index) != 0 ||
        !dwarf_cu_die(value.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return "";
    const char *name = dwarf_filesrc(files, index, NULL, NULL);
    return name ? name : "";
}

void die_ranges(Dwarf_Die *die, range_list *out)
{
    Dwarf_Addr base, start, end;
    ptrdiff_t next = 0;
    for (int i = 0; i < MAX_RANGES && (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;
         i++)
        vec_push(out, (struct address_range){start, end});
}

static const char *linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute value;
    if (!dwarf_attr_integrate(die, DW_AT_linkage_name, &value) &&
        !dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &value))
        return NULL;
    return dwarf_formstring(&value);
}

static bool has_scopes(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
           language != DW_LANG_C11 && language != DW_LANG_Go;
}

// gcc gives no linkage name to a C++ function that is private to its file.
static void append_scopes(Dwarf_Die declaration, struct buffer *out)
{
    Dwarf_Attribute link;
    for (int i = 0;
         i < MAX_ORIGIN_LINKS && (dwarf_attr(&declaration, DW_AT_abstract_origin, &link) ||
                                  dwarf_attr(&declaration, DW_AT_specification, &link));
         i++)
        dwarf_formref_die(&link, &declaration);
    Dwarf_Die unit;
    if (!has_scopes(dwarf_diecu(&declaration, &unit, NULL, NULL)))
        return;
    AUTO_FREE Dwarf_Die *scopes = NULL;
    for (int i = dwarf_getscopes_die(&declaration, &scopes) - 2; i > 0; i--) {
        const char *name = dwarf_diename(&scopes[i]);
        if (name || dwarf_tag(&scopes[i]) == DW_TAG_namespace)
            buffer_printf(out, "%s::", name ? name : "(anonymous namespace)");
    }
}

char *die_function_name(Dwarf_Die *die)
{
    const char *symbol = linkage_name(die), *name = dwarf_diename(die);
    char *demangled = symbol && symbol[0] == '_' ? demangle(symbol) : NULL;
    if (demangled)
        return demangled;
    AUTO_BUFFER out = {0};
    append_scopes(*die, &out);
    buffer_puts(&out, name ? name : symbol ? symbol : "");
    return buffer_take(&out);
}

static bool has_wanted_name(struct search *search, Dwarf_Die *die)
{
    const char *bare = dwarf_diename(die);
    if (text_equal(linkage_name(die), search->match->wanted))
        return true;
    if (!bare || !name_match_is_close(search->match, bare))
        return false;
    AUTO_FREE char *name = die_function_name(die);
    const char *visible = text_after(name, "(anonymous namespace)::");
    return name_match_test(search->match, name) ||
           (visible && name_match_test(search->match, visible));
}

static bool is_wanted(struct search *search, Dwarf_Die *die)
{
    static char yes, no;
    Dwarf_Attribute link;
    Dwarf_Die origin;
    if (!dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &link), &origin))
        return has_wanted_name(search, die);
    char *verdict = u64map_get(&search->verdicts, (uintptr_t)origin.addr);
    if (!verdict) {
        verdict = has_wanted_name(search, &origin) ? &yes : &no;
        u64map_put(&search->verdicts, (uintptr_t)origin.addr, verdict);
    }
    return verdict == &yes;
}

// When gcc splits a function and then inlines the tail again, it records a call of the function
// at the place of its own name.
static bool is_rejoined_part(Dwarf_Die *die)
{
    uint64_t column = die_number(die, DW_AT_call_column);
    return column && column == die_number(die, DW_AT_decl_column) &&
           die_number(die, DW_AT_call_line) == die_number(die, DW_AT_decl_line) &&
           text_equal(die_file(die, DW_AT_call_file), die_file(die, DW_AT_decl_file));
}

static void walk(struct search *search, Dwarf_Die *parent, struct holder *holder, Dwarf_Die *caller,
                 int depth);

static void visit_function(struct search *search, Dwarf_Die *die, int depth)
{
    bool has_code = dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges);
    struct holder holder = {.die = *die, .is_wanted = has_code && is_wanted(search, die)};
    if (has_code || !dwarf_hasattr(die, DW_AT_declaration))
        walk(search, die, has_code ? &holder : NULL, die, depth);
    if (holder.is_wanted || holder.copies.count)
        vec_push(search->holders, holder);
}

static void walk(struct search *search, Dwarf_Die *parent, struct holder *holder, Dwarf_Die *caller,
                 int depth)
{
    Dwarf_Die die;
    if (depth > MAX_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            visit_function(search, &die, depth + 1);
            break;
        case DW_TAG_inlined_subroutine:
            if (holder && search->copy_count <= PROBE_MAX_SITES && is_wanted(search, &die) &&
                !is_rejoined_part(&die)) {
                vec_push(&holder->copies, (struct found_copy){die, *caller});
                search->copy_count++;
            }
            walk(search, &die, holder, &die, depth + 1);
            break;
        case DW_TAG_lexical_block:
        case DW_TAG_namespace:
        case DW_TAG_module:
            walk(search, &die, holder, caller, depth + 1);
            break;
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
            if (search->has_methods)
                walk(search, &die, holder, caller, depth + 1);
            break;
        default:
            break;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

void dwarf_search(Dwarf *dwarf, struct name_match *match, holder_list *out)
{
    struct search search = {.match = match, .holders = out};
    Dwarf_Off offset = 0, next;
    size_t header_size;
    for (; dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0; offset = next) {
        Dwarf_Die unit;
        if (!dwarf_offdie(dwarf, offset + header_size, &unit))
            continue;
        search.has_methods = has_scopes(&unit);
        walk(&search, &unit, NULL, NULL, 0);
        u64map_free(&search.verdicts);
    }
}

void holder_list_free(holder_list *list)
{
    VEC_FOREACH (holder, list)
        vec_free(&holder->copies);
    vec_free(list);
}
