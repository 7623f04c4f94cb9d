#include "stopped.h"

#include <fcntl.h>
#include <poll.h>

#include "base/file.h"
#include "process/file_finder.h"
#include "rules/rule_finder.h"

struct session {
    struct process_table *processes;
    struct inbox *inbox;
    struct errand_runner *errands;
    struct file_finder *files;
    struct rule_cache *rules;
    struct process *process;
    uint64_t start_stack;
    int memory;
    uint8_t chunks[MAX_STACK_CHUNKS * STACK_CHUNK_SIZE];
    __u64 missing_chunks[MAX_STACK_CHUNKS / 64];
    struct user_stack stack;
};

static void await_letter(struct session *session)
{
    while (!inbox_has_letters(session->inbox))
        poll(&(struct pollfd){.fd = inbox_fd(session->inbox), .events = POLLIN}, 1,
             clock_poll_timeout(errand_runner_tend(session->errands)));
    inbox_deliver(session->inbox, NULL, NULL);
}

static void keep_snapshot(void *place, void *snapshot)
{
    *(void **)place = snapshot;
}

static struct cached_rule find_rule(void *context, struct mapping *mapping, uint64_t offset)
{
    struct session *session = context;
    while (!file_finder_is_settled(session->files, mapping, 0)) {
        file_finder_request(session->files, session->process, session->process->space, mapping, 0);
        await_letter(session);
    }
    struct object *object = mapping->object;
    if (!object || mapping_is_generated(mapping))
        return (struct cached_rule){0};
    if (!rule_cache_find(session->rules, object->id, offset).rule) {
        CLEANUP(rule_finder_freep)
        struct rule_finder *finder = rule_finder_new(elf_file_open(object->file->fd, NULL));
        CLEANUP(rule_tables_free) struct rule_tables tables = {0};
        AUTO_BUFFER encoded = {0};
        object->facts = rule_finder_facts(finder);
        rule_finder_add_table(finder, offset, &tables);
        rule_tables_encode(&tables, &encoded);
        rule_cache_add(session->rules, object->id, reader_of(encoded.data, encoded.size));
    }
    return rule_cache_find(session->rules, object->id, offset);
}

static struct stack_memory copy_stack(struct session *session, uint64_t sp)
{
    uint64_t start = (sp - 128) & -(uint64_t)STACK_CHUNK_SIZE;
    ssize_t size = pread(session->memory, session->chunks, sizeof(session->chunks), start);
    return (struct stack_memory){.parts = {{start, MAX(size, 0) / STACK_CHUNK_SIZE}},
                                 .chunks = session->chunks,
                                 .missing_chunks = session->missing_chunks};
}

void session_read_mappings(struct session *session, pid_t pid)
{
    CLEANUP(snapshot_freep) struct snapshot *snapshot = NULL;
    struct errand reading = snapshot_errand(pid, MAPS_AUTO);
    reading.done = keep_snapshot;
    reading.context = &snapshot;
    errand_start(session->errands, &reading);
    await_letter(session);
    session->process = process_table_get(session->processes, pid);
    process_table_adopt(session->processes, session->process, snapshot);
    session->start_stack = snapshot->start_stack;
    AUTO_FREE char *path = xasprintf("/proc/%d/mem", pid);
    closep(&session->memory);
    session->memory = open(path, O_RDONLY | O_CLOEXEC);
}

const struct user_stack *session_unwind(struct session *session, bool is_32_bit, const __u64 *saved)
{
    struct unwind_input input = {.arch = arch_of_task(is_32_bit),
                                 .start_stack = session->start_stack,
                                 .space = session->process->space,
                                 .find_rule = find_rule,
                                 .context = session};
    input.entry = input.arch->load_registers(saved, &input.registers);
    input.memory = copy_stack(session, input.registers.values[input.arch->sp]);
    unwind_stack(&input, &session->stack);
    return &session->stack;
}

struct session *session_new(void)
{
    struct session *session = NEW(struct session);
    session->processes = process_table_new(free);
    session->inbox = inbox_new(NULL);
    session->errands = errand_runner_new(session->inbox);
    session->files = file_finder_new(session->processes, session->errands);
    session->rules = rule_cache_new(16);
    session->memory = -1;
    return session;
}
