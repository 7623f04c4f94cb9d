#include "probe/function.h"

#include <dwarf.h>

#include "base/text.h"

#define MAX_DEPTH 1024
#define MAX_CONDITION_LINES 8

static bool has_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    bool flag = false;
    dwarf_formflag(dwarf_attr_integrate(die, attribute, &value), &flag);
    return flag;
}

static void note_dead_end(Dwarf_Die *call, address_list *out)
{
    Dwarf_Attribute value;
    Dwarf_Die callee;
    Dwarf_Addr address;
    if ((dwarf_attr(call, DW_AT_call_origin, &value) ||
         dwarf_attr(call, DW_AT_abstract_origin, &value)) &&
        dwarf_formref_die(&value, &callee) && has_flag(&callee, DW_AT_noreturn) &&
        (dwarf_attr(call, DW_AT_call_return_pc, &value) ||
         dwarf_attr(call, DW_AT_low_pc, &value)) &&
        dwarf_formaddr(&value, &address) == 0)
        vec_push(out, address);
}

static void find_dead_ends(Dwarf_Die *parent, address_list *out, int depth)
{
    Dwarf_Die die;
    if (depth > MAX_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            note_dead_end(&die, out);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine)
            find_dead_ends(&die, out, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static uint64_t address_of_row(Dwarf_Lines *lines, size_t index)
{
    Dwarf_Addr address = UINT64_MAX;
    dwarf_lineaddr(dwarf_onesrcline(lines, index), &address);
    return address;
}

static void read_rows(struct function *function, Dwarf_Lines *lines, size_t count,
                      struct address_range range)
{
    size_t next = COUNT_LEADING(i, count, address_of_row(lines, i) < range.start);
    for (; next < count && address_of_row(lines, next) < range.end; next++) {
        Dwarf_Line *line = dwarf_onesrcline(lines, next);
        struct line_row row = {address_of_row(lines, next),
                               .file = dwarf_linesrc(line, NULL, NULL)};
        int number = 0, column = 0;
        bool is_end = false;
        Dwarf_Files *files;
        size_t file = 0;
        dwarf_lineno(line, &number);
        dwarf_linecol(line, &column);
        dwarf_line_file(line, &files, &file);
        dwarf_linebeginstatement(line, &row.is_statement);
        dwarf_lineendsequence(line, &is_end);
        row.position = (struct source_position){file, number, column, .starts_row = true};
        if (!is_end) {
            vec_push(&function->rows, row);
            vec_push(&function->outline.boundaries, row.address);
        }
    }
}

static void place_rows(struct function *function)
{
    const struct flow *flow = function->flow;
    struct source_position *positions = xcalloc(flow->nodes.count, sizeof(*positions));
    VEC_FOREACH (row, &function->rows) {
        uint32_t node = flow_node_at(flow, row->address);
        if (node != NO_NODE)
            positions[node] = row->position;
    }
    for (uint32_t node = 1; node < flow->nodes.count; node++) {
        if (!positions[node].starts_row) {
            positions[node] = positions[node - 1];
            positions[node].starts_row = false;
        }
    }
    function->positions = positions;
}

// gcc records its flags. clang does not, but describes the calls only of optimized functions.
static bool is_optimized(Dwarf_Die *unit, Dwarf_Die *die)
{
    Dwarf_Attribute value;
    const char *producer = dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &value));
    if (producer && text_after(producer, "GNU") && strstr(producer, " -")) {
        const char *level = " -O0";
        for (const char *at = producer; (at = strstr(at, " -O")); at++)
            level = at;
        return level[3] != '0';
    }
    if (producer && strstr(producer, "clang") && !strstr(producer, "rustc"))
        return dwarf_hasattr(die, DW_AT_call_all_calls) ||
               dwarf_hasattr(die, DW_AT_GNU_all_call_sites) ||
               !dwarf_hasattr(die, DW_AT_frame_base);
    return true;
}

bool function_load(struct function *function, const struct code *code, Dwarf_Die *die)
{
    *function = (struct function){0};
    struct flow_outline *outline = &function->outline;
    die_ranges(die, &outline->ranges);
    Dwarf_Die unit;
    if (!outline->ranges.count || !code_contains(code, outline->ranges.items[0].start) ||
        !dwarf_diecu(die, &unit, NULL, NULL))
        return false;
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_getsrclines(&unit, &lines, &count) == 0) {
        VEC_FOREACH (range, &outline->ranges)
            read_rows(function, lines, count, *range);
    }
    find_dead_ends(die, &outline->dead_ends, 0);
    vec_sort(&outline->boundaries, compare_addresses);
    vec_sort(&outline->dead_ends, compare_addresses);
    function->is_optimized = is_optimized(&unit, die);
    function->flow = flow_new(code, outline);
    if (function->flow)
        place_rows(function);
    return function->flow;
}

void function_free(struct function *function)
{
    flow_outline_free(&function->outline);
    flow_freep(&function->flow);
    vec_free(&function->rows);
    free(function->positions);
}

static void find_nested_ranges(Dwarf_Die *parent, range_list *out, int depth)
{
    Dwarf_Die die;
    if (depth > MAX_DEPTH || dwarf_child(parent, &die) != 0)
        return;
    do {
        if (dwarf_tag(&die) == DW_TAG_inlined_subroutine)
            die_ranges(&die, out);
        else if (dwarf_tag(&die) == DW_TAG_lexical_block)
            find_nested_ranges(&die, out, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

// What ties a row of the line table to a copy.
struct copy_key {
    const char *file;
    uint64_t line, column; // of the function's name
    uint64_t call_line;
    uint64_t entry; // DW_AT_entry_pc, or 0
    bool is_entry_seen;
};

static struct copy_key key_of(Dwarf_Die *die)
{
    struct copy_key key = {die_file(die, DW_AT_decl_file), die_number(die, DW_AT_decl_line),
                           die_number(die, DW_AT_decl_column),
                           .call_line = die_number(die, DW_AT_call_line)};
    Dwarf_Attribute value;
    if (dwarf_attr(die, DW_AT_entry_pc, &value))
        dwarf_formaddr(&value, &key.entry);
    return key;
}

// gcc begins each inlined call, and each duplicate of one, with a statement at the function's name.
static bool is_marker(const struct line_row *row, const struct copy_key *key)
{
    return row->is_statement && key->column && row->position.line == key->line &&
           row->position.column == key->column && row->file &&
           text_equal(text_basename(row->file), text_basename(key->file));
}

static int claim_strength(const struct function *function, const struct line_row *row,
                          const struct copy_key *key, const struct inlined_copy *copy)
{
    if (row->address == key->entry && !key->is_entry_seen)
        return 16;
    int strength = 0;
    VEC_FOREACH (range, &copy->ranges) {
        if (range->start <= row->address && row->address <= range->end)
            strength = MAX(strength, row->address == range->start ? 6
                                     : row->address < range->end  ? 4
                                                                  : 2);
    }
    const struct line_row *before = row > function->rows.items ? row - 1 : row;
    return strength + (before->position.line == key->call_line ? 5 : 0);
}

// A function that a macro defines has all of its statements at the place of its name.
static bool has_statement_elsewhere(const struct function *function, const struct line_row *marker,
                                    const struct copy_key *key)
{
    const struct line_row *next = marker + 1;
    return next == function->rows.items + function->rows.count || !is_marker(next, key);
}

// The statement with the call comes right after one that is indented less and has no code: a
// condition that is always true, or one that gcc has folded into the callee's own.
static bool follows_empty_condition(const struct function *function, const struct line_row *marker)
{
    if (marker - function->rows.items < 2)
        return false;
    const struct line_row *call = marker - 1, *outer = marker - 2;
    return outer->is_statement && outer->address == marker->address && outer->position.column > 1 &&
           outer->position.column < call->position.column &&
           call->position.line - outer->position.line <= MAX_CONDITION_LINES &&
           outer != function->rows.items;
}

static bool assign_markers(const struct function *function, struct copy_key *keys,
                           struct inlined_copy *copies, size_t count)
{
    bool is_all_claimed = true;
    VEC_FOREACH (row, &function->rows) {
        size_t best = count;
        int best_strength = 0;
        bool is_any_marker = false;
        for (size_t i = 0; i < count; i++) {
            if (!keys[i].entry || !is_marker(row, &keys[i]))
                continue;
            is_any_marker = true;
            int strength = claim_strength(function, row, &keys[i], &copies[i]);
            if (strength > best_strength) {
                best = i;
                best_strength = strength;
            }
        }
        uint32_t node = is_any_marker ? flow_node_at(function->flow, row->address) : NO_NODE;
        if (best == count || node == NO_NODE) {
            is_all_claimed &= !is_any_marker || node == function->flow->entry;
            continue;
        }
        vec_push(&copies[best].markers, node);
        copies[best].has_lost_condition |= follows_empty_condition(function, row);
        if (row->address == keys[best].entry && !keys[best].is_entry_seen) {
            keys[best].is_entry_seen = true;
            copies[best].are_markers_complete = has_statement_elsewhere(function, row, &keys[best]);
        }
    }
    return is_all_claimed;
}

bool function_describe_copies(const struct function *function, struct holder *holder,
                              struct inlined_copy *copies)
{
    size_t count = holder->copies.count;
    AUTO_FREE struct copy_key *keys = xcalloc(count + 1, sizeof(*keys));
    for (size_t i = 0; i < count; i++) {
        Dwarf_Die *die = &holder->copies.items[i].die;
        copies[i] = (struct inlined_copy){function->flow, function->positions,
                                          .is_optimized = function->is_optimized};
        die_ranges(die, &copies[i].ranges);
        find_nested_ranges(die, &copies[i].nested_ranges, 0);
        keys[i] = key_of(die);
    }
    bool is_all_claimed = assign_markers(function, keys, copies, count);
    for (size_t i = 0; i < count; i++) {
        if (copies[i].are_markers_complete)
            continue;
        uint32_t node = keys[i].entry ? flow_node_at(function->flow, keys[i].entry) : NO_NODE;
        copies[i].markers.count = 0;
        if (node != NO_NODE)
            vec_push(&copies[i].markers, node);
    }
    return is_all_claimed;
}

void inlined_copy_free(struct inlined_copy *copy)
{
    vec_free(&copy->ranges);
    vec_free(&copy->nested_ranges);
    vec_free(&copy->markers);
}
