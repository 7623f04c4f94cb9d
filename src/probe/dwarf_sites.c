#include "probe/dwarf_sites.h"

#include <dwarf.h>

#include "base/text.h"
#include "probe/function.h"
#include "probe/points.h"

typedef VEC(struct copy_evidence) evidence_list;

struct survey {
    const struct code *code;
    struct probe_sites *sites;
    address_list *functions;
    evidence_list evidence; // for each site
    bool is_loopless;
};

void site_describe_function(struct probe_site *site, const struct code *code,
                            const struct flow *flow)
{
    static const char *const clone_suffixes[] = {".part.", ".constprop.", ".isra.",
                                                 ".specialized."};
    uint64_t entry = flow_instruction(flow, flow->entry)->address;
    const struct code_symbol *symbol = code_symbol_at(code, entry);
    const char *suffix = symbol && !code->is_go ? strchr(symbol->name, '.') : NULL;
    for (size_t i = 0; suffix && i < ARRAY_SIZE(clone_suffixes) && !site->kind; i++) {
        const char *found = strstr(suffix, clone_suffixes[i]);
        if (!found)
            continue;
        site->kind = i == 0 ? SITE_PART : SITE_CLONE;
        AUTO_FREE char *plain = site->name;
        site->name = xasprintf("%s%s", plain, text_after(symbol->name, "_Z") ? suffix : found);
    }
    elf_file_offset_of(code->file, entry, &site->shown_offset);
    if (site->kind == SITE_PART)
        return;
    site_add_function_points(site, code, flow);
    site_finish_points(site);
}

static bool calls_itself(const struct flow *flow)
{
    uint64_t entry = flow_instruction(flow, flow->entry)->address;
    VEC_FOREACH (node, &flow->nodes) {
        if (node->instruction.kind == INSTRUCTION_CALL && node->instruction.target == entry)
            return true;
    }
    return false;
}

static void add_site(struct survey *survey, struct probe_site site, struct copy_evidence evidence)
{
    vec_push(&survey->sites->list, site);
    vec_push(&survey->evidence, evidence);
}

static void add_function(struct survey *survey, struct holder *holder,
                         const struct function *function)
{
    const struct flow *flow = function->flow;
    struct probe_site site = {SITE_FUNCTION, die_function_name(&holder->die), xstrdup(""),
                              xstrdup(die_file(&holder->die, DW_AT_decl_file)),
                              .line = die_number(&holder->die, DW_AT_decl_line)};
    site_describe_function(&site, survey->code, flow);
    if (function->is_optimized && !survey->code->is_go && flow->loops.count &&
        (holder->copies.count || calls_itself(flow)))
        site_add_doubt(&site, DOUBT_RECURSION);
    add_site(survey, site, (struct copy_evidence){.has_own_loop = flow->loops.count});
}

static void add_copies(struct survey *survey, struct holder *holder,
                       const struct function *function, uint32_t shared_doubts)
{
    size_t count = holder->copies.count, first = survey->sites->list.count;
    AUTO_FREE struct inlined_copy *copies = xcalloc(count + 1, sizeof(*copies));
    if (!function_describe_copies(function, holder, copies))
        shared_doubts |= 1U << DOUBT_DUPLICATED;
    bool has_copy_without_code = false;
    for (size_t i = 0; i < count; i++) {
        struct found_copy *found = &holder->copies.items[i];
        CLEANUP(inlined_copy_free) struct inlined_copy copy = copies[i];
        if (!copy.ranges.count && !copy.markers.count)
            continue;
        copy.is_loopless = survey->is_loopless;
        struct probe_site site = {SITE_INLINED,
                                  die_function_name(&found->die),
                                  die_function_name(&found->caller),
                                  xstrdup(die_file(&found->die, DW_AT_call_file)),
                                  die_number(&found->die, DW_AT_call_line),
                                  .doubts = shared_doubts};
        struct copy_evidence evidence = inlined_copy_trace(&copy, survey->code, &site);
        has_copy_without_code |= evidence.has_no_code;
        site_finish_points(&site);
        add_site(survey, site, evidence);
    }
    // A copy without code has jumped into another, perhaps at its very beginning.
    for (size_t i = first; has_copy_without_code && i < survey->sites->list.count; i++) {
        if (survey->evidence.items[i].begins_at_join)
            site_add_doubt(&survey->sites->list.items[i], DOUBT_MERGED);
    }
}

static void survey_holders(struct survey *survey, holder_list *holders)
{
    // The linker keeps one of several equal functions, and DWARF may describe it once for each.
    CLEANUP(u64map_free) struct u64map seen = {0};
    VEC_FOREACH (holder, holders) {
        CLEANUP(function_free) struct function function;
        if (!function_load(&function, survey->code, &holder->die))
            continue;
        uint64_t entry = function.outline.ranges.items[0].start;
        if (u64map_put(&seen, entry, holder))
            continue;
        uint32_t doubts = 0;
        if (holder->is_wanted) {
            vec_push(survey->functions, entry);
            add_function(survey, holder, &function);
            doubts = survey->sites->list.items[survey->sites->list.count - 1].doubts &
                     1U << DOUBT_RECURSION;
        }
        add_copies(survey, holder, &function, doubts);
    }
}

// A loop at a copy's first instruction, or code that repeats, looks the same whether the function
// has a loop or the caller does. And a copy that lacks the function's first line may have had it
// merged into a branch of the caller's. The other copies tell. Returns whether they show that the
// function has no loop.
static bool compare_copies(struct survey *survey)
{
    size_t with_loop = 0, without_loop = 0;
    uint32_t first_line = UINT32_MAX;
    for (size_t i = 0; i < survey->evidence.count; i++) {
        const struct copy_evidence *evidence = &survey->evidence.items[i];
        with_loop += evidence->has_own_loop;
        without_loop += !evidence->has_own_loop && !evidence->has_repeats &&
                        !survey->sites->list.items[i].doubts;
        if (evidence->first_line)
            first_line = MIN(first_line, evidence->first_line);
    }
    for (size_t i = 0; i < survey->evidence.count; i++) {
        const struct copy_evidence *evidence = &survey->evidence.items[i];
        struct probe_site *site = &survey->sites->list.items[i];
        if (!evidence->is_optimized)
            continue;
        if (evidence->begins_with_own_loop && (with_loop < 2 || with_loop <= without_loop))
            site_add_doubt(site, DOUBT_LOOP);
        if (evidence->follows_branch && first_line != UINT32_MAX &&
            evidence->first_line != first_line)
            site_add_doubt(site, DOUBT_MERGED);
    }
    return without_loop > with_loop;
}

// Traces the doubtful sites anew, taking every loop and repetition for the caller's.
static void retrace_without_loops(const struct survey *first, holder_list *holders)
{
    const uint32_t open_to_it = 1U << DOUBT_LOOP | 1U << DOUBT_DUPLICATED;
    CLEANUP(probe_sites_free) struct probe_sites again = {0};
    struct survey second = {first->code, &again, first->functions, .is_loopless = true};
    for (size_t i = 0; i < first->sites->list.count; i++) {
        struct probe_site *site = &first->sites->list.items[i], first_try = *site;
        if (!(site->doubts & open_to_it))
            continue;
        if (!again.list.count)
            survey_holders(&second, holders);
        *site = again.list.items[i];
        again.list.items[i] = first_try;
        site->doubts |= first_try.doubts;
    }
    vec_free(&second.evidence);
}

void dwarf_sites_find(const struct code *code, Dwarf *dwarf, struct name_match *match,
                      struct probe_sites *sites, address_list *functions)
{
    CLEANUP(holder_list_free) holder_list holders = {0};
    dwarf_search(dwarf, match, &holders);
    struct survey survey = {code, sites, .functions = functions};
    survey_holders(&survey, &holders);
    if (compare_copies(&survey))
        retrace_without_loops(&survey, &holders);
    vec_free(&survey.evidence);
}
