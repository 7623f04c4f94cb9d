#include "rules/call_table.h"

#include "code/callees.h"
#include "code/calls.h"

// Compiled code has about 200 callees in a region. Further ones may lie anywhere.
#define MAX_FOLLOWED_CALLEES 512

struct reach {
    uint64_t start, end; // equal if it may lie anywhere
};

struct builder {
    struct file_program *code;
    const struct elf_file *file;
    const struct arch *arch;
    struct u64map callees; // into `reaches`
    struct reach reaches[MAX_FOLLOWED_CALLEES];
};

static uint16_t reach_of_call(struct builder *builder, const struct reader *after)
{
    const struct program *program = &builder->code->program;
    int64_t distance;
    uint64_t site;
    if (!direct_call_ends_here(builder->arch, after, &distance) ||
        !elf_file_address_of(builder->file, after->position - 1, &site) ||
        !file_program_select(builder->code, builder->file, builder->arch, site) ||
        site + 1 + distance - program->address >= program->bytes.size)
        return CALL_REACHES_ANYWHERE;
    uint64_t target = site + 1 + distance;
    struct reach *reach = u64map_get(&builder->callees, target);
    if (!reach && builder->callees.count < MAX_FOLLOWED_CALLEES) {
        reach = &builder->reaches[builder->callees.count];
        u64map_put(&builder->callees, target, reach);
        if (!function_reach(program, target, &reach->start, &reach->end))
            reach->end = reach->start;
    }
    return reach && reach->start < reach->end
               ? call_reach_of(reach->start - site, reach->end - 1 - site)
               : CALL_REACHES_ANYWHERE;
}

void call_table_add(struct file_program *code, const struct elf_file *file, const struct arch *arch,
                    uint64_t offset, struct rule_tables *tables)
{
    struct builder builder = {.code = code, .file = file, .arch = arch};
    uint64_t start = offset - offset % RULE_REGION_SIZE;
    uint64_t end = arch ? MIN(start + RULE_REGION_SIZE, file->image.size) : 0, done = start;
    rule_tables_begin(tables, start | RULE_VIEW_CALLS);
    struct reader after = file->image;
    for (after.position = start + 1; after.position <= end; after.position++) {
        if (!call_ends_here(arch, &after))
            continue;
        rule_tables_add_call(tables, after.position - start, reach_of_call(&builder, &after));
        done = after.position;
    }
    if (done - start < RULE_REGION_SIZE)
        rule_tables_end_calls(tables);
    u64map_free(&builder.callees);
}
