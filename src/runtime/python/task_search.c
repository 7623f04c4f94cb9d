#include "runtime/python/task_search.h"

#define WORD sizeof(uint64_t)
#define MAX_INTERPRETERS 256
#define MAX_THREADS 2048
// sys.modules lies within this much of an interpreter's state, at a place that depends on the
// version and on the C library.
#define INTERPRETER_HEAD_SIZE (16 * KIB)
#define MAX_MODULES (64 * KIB)
#define MAX_MODULE_NAMES 256
// A module moves to the end of sys.modules when its import is done, and those nest no deeper.
#define MAX_NESTED_IMPORTS 64
#define MAX_REGISTRY_ATTRIBUTES 8
// A set is rebuilt before it has this many slots for each item.
#define MAX_SET_SLACK 16
#define SLOTS_AT_ONCE 256

static uint64_t find_main_interpreter(struct python_objects *objects)
{
    const struct python_process *process = &objects->process;
    uint64_t found = 0,
             next = remote_cache_word(&objects->memory,
                                      process->runtime + process->layout.runtime_interpreters);
    for (size_t i = 0; next && i < MAX_INTERPRETERS; i++) {
        found = next;
        next = remote_cache_word(&objects->memory, found + process->layout.interpreter_next);
    }
    return found;
}

static uint64_t find_modules(struct python_objects *objects, uint64_t interpreter)
{
    for (size_t at = 0; interpreter && at < INTERPRETER_HEAD_SIZE; at += WORD) {
        uint64_t dict = remote_cache_word(&objects->memory, interpreter + at);
        if (python_kind_of(objects, python_look_up(objects, dict, "sys", MAX_MODULES)) == PY_MODULE)
            return dict;
    }
    return 0;
}

bool task_search_prepare(struct task_search *search, struct task_walker *walker)
{
    struct python_objects *objects = &walker->objects;
    unsigned minor = objects->process.minor;
    if (walker->waiter_at)
        return true;
    if (!search->modules) {
        search->interpreter = find_main_interpreter(objects);
        search->modules = find_modules(objects, search->interpreter);
    }
    uint64_t count = python_get(objects, search->modules, PY_LENGTH);
    if (count == search->module_count)
        return false;
    uint64_t added = count - MIN(count, search->module_count);
    // An import leaves a dead entry beside its own.
    uint64_t module = python_look_up(objects, search->modules, "_asyncio",
                                     MIN(2 * (added + MAX_NESTED_IMPORTS), MAX_MODULES));
    if (!module) {
        // The dict may have been rebuilt under the search.
        remote_cache_forget(&objects->memory);
        if (python_get(objects, search->modules, PY_LENGTH) == count)
            search->module_count = count;
        return false;
    }
    uint64_t names = python_get(objects, module, PY_FIRST);
    uint64_t type = python_look_up(objects, names, "Task", MAX_MODULE_NAMES);
    uint64_t size = python_get(objects, python_get(objects, type, PY_TYPE_BASE), PY_TYPE_SIZE);
    if (minor < 14)
        search->registry = python_look_up(
            objects, names, minor < 12 ? "_all_tasks" : "_scheduled_tasks", MAX_MODULE_NAMES);
    // A future has grown even in patch releases. Since 3.13 a word of flags follows it in a task.
    if (size && (search->registry || minor >= 14))
        walker->waiter_at = size + (minor >= 13 ? WORD : 0);
    return walker->waiter_at;
}

static void list_set(struct python_objects *objects, uint64_t set, size_t limit,
                     task_addresses *found)
{
    struct remote_cache *memory = &objects->memory;
    struct python_slots items = python_set_items(objects, set);
    size_t count = MIN(items.count, limit * MAX_SET_SLACK);
    for (size_t first = 0; first < count && found->count < limit; first += SLOTS_AT_ONCE) {
        uint64_t references[SLOTS_AT_ONCE];
        size_t taken = MIN(count - first, SLOTS_AT_ONCE);
        if (first)
            remote_cache_forget(memory);
        for (size_t i = 0; i < taken; i++)
            remote_cache_expect(memory, python_slot(items, first + i));
        for (size_t i = 0; i < taken; i++)
            references[i] = remote_cache_word(memory, python_slot(items, first + i));
        for (size_t i = 0; i < taken; i++)
            remote_cache_expect(memory, python_field(objects, references[i], PY_FIRST));
        for (size_t i = 0; i < taken && found->count < limit; i++) {
            uint64_t task = python_get(objects, references[i], PY_FIRST);
            if (task)
                vec_push(found, task);
        }
    }
}

// Since 3.14 each thread has a ring of the tasks that it made.
static void list_rings(const struct task_search *search, struct task_walker *walker, size_t limit,
                       task_addresses *found)
{
    const struct python_process *process = &walker->objects.process;
    struct remote_cache *memory = &walker->objects.memory;
    uint64_t thread =
        remote_cache_word(memory, search->interpreter + process->layout.interpreter_threads);
    for (size_t i = 0; thread && i < MAX_THREADS; i++) {
        uint64_t head = thread + process->objects.thread_tasks;
        for (uint64_t node = head, next; found->count < limit; node = next) {
            next = remote_cache_word(memory, node);
            if (next == head || remote_cache_word(memory, next + WORD) != node)
                break;
            vec_push(found, next - walker->waiter_at - PY_TASK_WAITER_TO_NODE);
        }
        thread = remote_cache_word(memory, thread + process->layout.thread_next);
    }
}

void task_search_list(const struct task_search *search, struct task_walker *walker, size_t limit,
                      task_addresses *found)
{
    struct python_objects *objects = &walker->objects;
    if (objects->process.minor >= 14) {
        list_rings(search, walker, limit, found);
        return;
    }
    struct python_slots attributes = python_attributes(objects, search->registry);
    for (size_t i = 0; i < MIN(attributes.count, MAX_REGISTRY_ATTRIBUTES); i++) {
        uint64_t value = remote_cache_word(&objects->memory, python_slot(attributes, i));
        if (python_kind_of(objects, value) == PY_SET)
            list_set(objects, value, limit, found);
    }
}
