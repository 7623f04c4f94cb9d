#include "recorder/go_program.h"

#include "unwind/rule_tables.h"

struct rule_place go_program_place(const struct go_program *program, const struct process *process)
{
    return (struct rule_place){.object = program->code->object,
                               .path = program->code->backing->path,
                               .pid = process->pid,
                               .account = process->cgroup_id};
}

static bool find_code(struct go_program *program, const struct process *process)
{
    size_t count;
    struct mapping *mappings = address_space_mappings(process->space, &count);
    for (struct mapping *each = mappings; !program->space && each < mappings + count; each++) {
        if (each->backing == process->exe &&
            (!program->code || each->end - each->start > program->code->end - program->code->start))
            program->code = each;
    }
    if (program->code && !program->space)
        program->space = address_space_share(process->space);
    return program->code;
}

uint64_t go_program_study(struct go_program *program, struct process *process,
                          struct file_finder *files, struct rule_source *rules, uint64_t time)
{
    if (!find_code(program, process))
        return 0;
    if (!file_finder_is_settled(files, program->code, time))
        return file_finder_request(files, process, program->space, program->code, time);
    const struct object *object = program->code->object;
    uint64_t offset = program->code->offset | RULE_VIEW_GO_FRAMES;
    if (!object || object->facts.go_heap.was_sought ||
        rule_source_cached(rules, object, offset).rule)
        return 0;
    struct rule_place place = go_program_place(program, process);
    return rule_source_request(rules, &place, offset);
}

void go_program_forget(struct go_program *program)
{
    program->code = NULL;
    address_space_unref(TAKE_PTR(program->space));
}
