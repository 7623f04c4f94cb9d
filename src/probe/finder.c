#include "probe/finder.h"

#include "base/text.h"

#include "probe/dwarf_sites.h"
#include "symbol/demangle.h"
#include "symbol/dwarf_file.h"

static bool has_site_at(const address_list *functions, uint64_t address)
{
    VEC_FOREACH (function, functions) {
        if (*function == address)
            return true;
    }
    return false;
}

// Adds the functions that DWARF does not describe. Returns whether the name is also that of an
// indirect function.
static bool find_in_symbols(const struct code *code, struct name_match *match,
                            struct probe_sites *sites, address_list *functions)
{
    bool is_indirect = false;
    VEC_FOREACH (symbol, &code->symbols) {
        AUTO_FREE char *plain = xstrndup(symbol->name, strcspn(symbol->name, "@"));
        AUTO_FREE char *demangled = demangle(plain);
        const char *name = demangled ? demangled : plain;
        if ((!text_equal(plain, match->wanted) && !name_match_test(match, name)) ||
            strstr(plain, ".cold") || has_site_at(functions, symbol->address) ||
            sites->list.count > PROBE_MAX_SITES)
            continue;
        is_indirect |= symbol->is_resolver;
        CLEANUP(flow_outline_free) struct flow_outline outline = {0};
        code_symbol_ranges(code, symbol, &outline.ranges);
        CLEANUP(flow_freep) struct flow *flow = flow_new(code, &outline);
        if (!flow || symbol->is_resolver)
            continue;
        struct probe_site site = {SITE_FUNCTION, xstrdup(name), xstrdup(""), .file = xstrdup("")};
        site_describe_function(&site, code, flow);
        vec_push(&sites->list, site);
        vec_push(functions, symbol->address);
    }
    return is_indirect;
}

static int explain_absence(const struct probe_sites *sites, const struct name_match *match,
                           bool has_symbols, struct error *error)
{
    AUTO_BUFFER nearest = {0};
    name_match_suggest(match, &nearest);
    AUTO_FREE char *question =
        nearest.size ? xasprintf("; did you mean %s?", nearest.data) : xstrdup("");
    const char *cure = text_ends_with(match->wanted, ")")
                           ? " (leave out the parameters)"
                           : " (if it is a library's, probe that file; if it is inlined, build "
                             "with -g and without split DWARF)";
    if (sites->has_dwarf)
        return error_set(error, ENOENT, "no function '%.100s' has code%s", match->wanted,
                         nearest.size ? question : cure);
    return error_set(error, ENOENT,
                     "no function '%.100s' in the %s, and no debug information to show where it "
                     "is inlined (build with -g, install the debug package, or use --debug-dir)%s",
                     match->wanted, has_symbols ? "symbol table" : "stripped file", question);
}

static int compare_sites(const void *a, const void *b)
{
    const struct probe_site *left = a, *right = b;
    int order = COMPARE(left->kind == SITE_INLINED, right->kind == SITE_INLINED);
    order = order ? order : strcmp(left->file, right->file);
    order = order ? order : COMPARE(left->line, right->line);
    return order ? order : COMPARE(left->shown_offset, right->shown_offset);
}

static int check_size(const struct probe_sites *sites, struct error *error)
{
    size_t points = 0;
    VEC_FOREACH (site, &sites->list)
        points += site->points.count;
    if (sites->list.count > PROBE_MAX_SITES || points > PROBE_MAX_POINTS)
        return error_set(error, E2BIG, "the function has more than %d sites or %d probe points",
                         PROBE_MAX_SITES, PROBE_MAX_POINTS);
    return 0;
}

int probe_find_sites(struct elf_file *file, const struct debug_source *debug, const char *function,
                     struct probe_sites *sites, struct error *error)
{
    if (file->header.e_type != ET_EXEC && file->header.e_type != ET_DYN)
        return error_set(error, ENOEXEC, "not a program or a shared library");
    GElf_Shdr text;
    if (elf_file_find_section(file, ".text", &text) && text.sh_type == SHT_NOBITS)
        return error_set(error, ENOEXEC, "a debug file has no code (name the program itself)");
    CLEANUP(elf_file_freep) struct elf_file *separate = NULL;
    CLEANUP(dwarf_file_freep) struct dwarf_file *opened = dwarf_file_open(file, debug);
    if (!opened && (separate = debug_file_open(file, debug)))
        opened = dwarf_file_open(separate, debug);
    Dwarf *dwarf = opened ? dwarf_file_handle(opened) : NULL;
    CLEANUP(code_freep) struct code *code = code_new(file, separate, dwarf, error);
    if (!code)
        return -error->code;
    *sites = (struct probe_sites){.machine = file->header.e_machine,
                                  .has_dwarf = dwarf,
                                  .is_go = code->is_go,
                                  .kernel_text = code->kernel_text};

    CLEANUP(name_match_free) struct name_match match;
    name_match_init(&match, function);
    AUTO_FREE address_list functions = {0};
    if (dwarf)
        dwarf_sites_find(code, dwarf, &match, sites, &functions);
    bool is_described = sites->list.count;
    bool is_indirect = find_in_symbols(code, &match, sites, &functions);
    vec_sort(&sites->list, compare_sites);
    if (sites->list.count) {
        sites->has_dwarf = is_described;
        return check_size(sites, error);
    }
    if (is_indirect)
        return error_set(error, ENOENT,
                         "'%.100s' is chosen from several implementations when a program starts "
                         "(probe one of them; a CPU profile shows its name)",
                         function);
    return explain_absence(sites, &match, elf_file_find_section(file, ".symtab", &text), error);
}
