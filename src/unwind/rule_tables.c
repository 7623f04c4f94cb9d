#include "unwind/rule_tables.h"

#include <assert.h>

_Static_assert(offsetof(struct rule_draft, steps) ==
                   offsetof(struct rule_draft, rule) + sizeof(struct rule),
               "a draft's steps follow its rule");

void rule_tables_free(struct rule_tables *tables)
{
    rule_set_free(&tables->rules);
    vec_free(&tables->heads);
    vec_free(&tables->rows);
}

void rule_tables_begin(struct rule_tables *tables, uint64_t start)
{
    assert(start % rule_table_size(start) == 0);
    vec_push(&tables->heads, {.start = start, .size = rule_table_size(start)});
}

void rule_tables_add_row(struct rule_tables *tables, size_t end, const struct rule_draft *draft,
                         bool lacks_call)
{
    struct rule_table_head *head = &tables->heads.items[tables->heads.count - 1];
    assert(end > 0 && end <= head->size);
    struct rule_row row = {.last = end - 1, .lacks_call = lacks_call};
    if (draft)
        row.rule = rule_set_add(&tables->rules, &draft->rule, draft->operations);
    struct rule_row *before = head->row_count ? &tables->rows.items[tables->rows.count - 1] : NULL;
    if (before && before->rule == row.rule && !(before->lacks_call && row.rule)) {
        *before = row;
    } else {
        vec_push(&tables->rows, row);
        head->row_count++;
    }
}

uint16_t call_reach_of(uint64_t first, uint64_t last)
{
    uint64_t start = (int64_t)first >> CALL_REACH_STEP_BITS;
    uint64_t further = ((int64_t)last >> CALL_REACH_STEP_BITS) - start;
    unsigned bits = 64 - __builtin_clzll(further | 1);
    return bits < CALL_REACH_START_BITS
               ? bits << CALL_REACH_START_BITS | start % (1U << CALL_REACH_START_BITS)
               : CALL_REACHES_ANYWHERE;
}

void rule_tables_add_call(struct rule_tables *tables, size_t end, uint16_t reach)
{
    vec_push(&tables->rows, {.last = end - 1, .rule = reach});
    tables->heads.items[tables->heads.count - 1].row_count++;
}

void rule_tables_end_calls(struct rule_tables *tables)
{
    vec_push(&tables->rows,
             {.last = RULE_REGION_SIZE - 1, .lacks_call = true, .rule = CALL_REACHES_ANYWHERE});
    tables->heads.items[tables->heads.count - 1].row_count++;
}

bool rule_tables_have_rule(const struct rule_tables *tables, uint64_t offset)
{
    const struct rule_row *rows = tables->rows.items;
    VEC_FOREACH (head, &tables->heads) {
        uint64_t position = offset - head->start;
        if (position < head->size &&
            rows[COUNT_LEADING(i, head->row_count, rows[i].last < position)].rule)
            return true;
        rows += head->row_count;
    }
    return false;
}

void rule_tables_encode(const struct rule_tables *tables, struct buffer *out)
{
    uint64_t unit_count = tables->rules.units.count;
    buffer_append(out, &unit_count, sizeof(unit_count));
    if (unit_count)
        buffer_append(out, tables->rules.units.items, unit_count * sizeof(struct rule_unit));
    const struct rule_row *rows = tables->rows.items;
    VEC_FOREACH (head, &tables->heads) {
        buffer_append(out, head, sizeof(*head));
        buffer_append(out, rows, head->row_count * sizeof(*rows));
        rows += head->row_count;
    }
}
