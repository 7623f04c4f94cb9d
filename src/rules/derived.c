#include "rules/derived.h"

#include "code/analysis.h"
#include "rules/signal_return.h"

struct builder {
    const struct program *program;
    const struct derived_range *range;
    struct rule_tables *tables;
    uint64_t done; // the address that rows have reached
    struct rule_draft *current, *next;
    struct rule_draft drafts[2];
    uint64_t fixed_until; // the current rule holds until here, whatever the analysis says
    bool is_stale;        // so it is not the analysis's
    enum flow last_flow;
};

static void add_rows(struct builder *builder, uint64_t end, bool lacks_call)
{
    const struct derived_range *range = builder->range;
    while (builder->done < MIN(end, range->end)) {
        uint64_t position = (builder->done - range->bias) % RULE_PATCH_SIZE;
        uint64_t start = builder->done - position;
        if (!position)
            rule_tables_begin(builder->tables, (start - range->bias) | RULE_VIEW_DERIVED);
        builder->done = MIN(end, start + RULE_PATCH_SIZE);
        rule_tables_add_row(builder->tables, builder->done - start, builder->current,
                            lacks_call && builder->done == end);
    }
}

static bool is_same_rule(const struct rule_draft *a, const struct rule_draft *b)
{
    return !memcmp(&a->rule, &b->rule, sizeof(a->rule)) &&
           !memcmp(a->steps, b->steps, a->rule.step_count * sizeof(*a->steps)) &&
           !memcmp(a->operations, b->operations, a->rule.operation_count * sizeof(*a->operations));
}

static void take_instruction(void *context, const struct analyzed_instruction *at)
{
    struct builder *builder = context;
    const struct program *program = builder->program;
    struct rule_draft *next = builder->next;
    enum flow last_flow = builder->last_flow;
    builder->last_flow = at->flow;
    if (at->address < builder->fixed_until)
        return;
    size_t fixed_size = 0;
    if (last_flow != FLOW_NEXT || builder->is_stale)
        fixed_size = signal_return_rule(
            program->arch, reader_at(&program->bytes, at->address - program->address), next);
    if (!fixed_size && at->starts_thread) {
        rule_draft_only(next, RULE_ROOT);
        fixed_size = at->end - at->address;
    }
    if (!fixed_size && !at->has_changed && !builder->is_stale && !at->starts_function)
        return;
    builder->fixed_until = at->address + fixed_size;
    builder->is_stale = fixed_size;
    if (!fixed_size && at->frame)
        frame_to_rule(at->frame, program->arch, next);
    else if (!fixed_size)
        rule_draft_only(next, RULE_NONE);
    next->rule.source = RULE_FROM_CODE;
    if (is_same_rule(next, builder->current) && !at->starts_function)
        return;
    add_rows(builder, at->address, !flow_is_call(last_flow));
    builder->next = builder->current;
    builder->current = next;
}

void derived_add_tables(const struct program *program, const struct derived_range *range,
                        struct rule_tables *tables)
{
    struct builder builder = {.program = program,
                              .range = range,
                              .tables = tables,
                              .done = range->start,
                              .is_stale = true};
    builder.current = &builder.drafts[0];
    builder.next = &builder.drafts[1];
    if (range->code_start < range->code_end) {
        CLEANUP(analysis_freep)
        struct analysis *analysis = analysis_new(program, range->code_start, range->code_end);
        analysis_visit(analysis, take_instruction, &builder);
        add_rows(&builder, analysis_end(analysis), !flow_is_call(builder.last_flow));
    }
    rule_draft_only(builder.current, RULE_NONE);
    add_rows(&builder, range->end, false);
}
