#include "cli/top_view.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/u64map.h"

#define TREE_MEMORY_LIMIT (32 * MIB)
#define PAGE_ROWS 10

static struct top_function function_at(const struct top_view *view, size_t position)
{
    const struct function_row *row = &view->functions.items[position];
    return (struct top_function){
        .title = xstrdup(row->name),
        .name = xstrdup(call_tree_string(view->tree, row->site.name)),
        .file = xstrdup(call_tree_string(view->tree, row->site.file)),
        .module = xstrdup(call_tree_string(view->tree, row->site.module)),
    };
}

static void top_function_free(struct top_function *function)
{
    free(function->title);
    free(function->name);
    free(function->file);
    free(function->module);
}

// INTERN_NONE if the function has left the window.
static string_id present_title(const struct call_tree *tree, const struct top_function *function)
{
    for (size_t id = 0; id < tree->titles.count; id++) {
        const struct call_site *site = call_tree_site(tree, id);
        if (text_equal(call_tree_string(tree, site->name), function->name) &&
            text_equal(call_tree_string(tree, site->file), function->file) &&
            text_equal(call_tree_string(tree, site->module), function->module))
            return tree->titles.items[id];
    }
    return INTERN_NONE;
}

static void close_callees(struct top_view *view)
{
    VEC_FOREACH (callee, &view->callees)
        top_function_free(callee);
    vec_free(&view->callees);
}

void top_view_free(struct top_view *view)
{
    VEC_FOREACH (profile, &view->profiles)
        profile_free(*profile);
    vec_free(&view->profiles);
    close_callees(view);
    call_tree_freep(&view->tree);
    vec_free(&view->functions);
    vec_free(&view->processes);
}

static const char *label_text(const struct profile *profile, uint32_t labels, const char *key)
{
    const struct profile_label *label = profile_find_label(profile, labels, key);
    return profile_string(profile, label ? label->text : 0);
}

static int compare_processes(const void *first, const void *second)
{
    const struct top_process *a = first, *b = second;
    return a->time != b->time ? COMPARE(b->time, a->time) : COMPARE(a->pid, b->pid);
}

static void list_processes(struct top_view *view)
{
    CLEANUP(u64map_free) struct u64map positions = {0}; // from a PID to its position + 1
    view->processes.count = 0;
    view->total = view->duration = 0;
    VEC_FOREACH (each, &view->profiles) {
        const struct profile *profile = *each;
        view->duration += profile->duration_nanos;
        for (size_t i = 0; i < profile_sample_count(profile); i++) {
            uint32_t labels = profile_sample(profile, i)->labels;
            const struct profile_label *label = profile_find_label(profile, labels, "pid");
            int64_t pid = label ? label->number : 0;
            if (!u64map_get(&positions, pid)) {
                vec_push(&view->processes, {.pid = pid});
                u64map_put(&positions, pid, (void *)view->processes.count);
            }
            struct top_process *process =
                &view->processes.items[(uintptr_t)u64map_get(&positions, pid) - 1];
            int64_t time = profile_values(profile, i)[profile->sample_types.count - 1];
            process->time += time;
            process->comm = label_text(profile, labels, "comm");
            process->service = label_text(profile, labels, "service_name");
            view->total += time;
        }
    }
    vec_sort(&view->processes, compare_processes);
}

static void list_functions(struct top_view *view)
{
    AUTO_FREE char *condition = xasprintf("pid=%" PRId64, view->pid);
    CLEANUP(filter_freep)
    struct filter *filter = filter_new(&(string_list){&condition, view->pid != 0, 0}, NULL, NULL);
    call_tree_freep(&view->tree);
    view->tree = call_tree_new(
        &(struct call_tree_options){.filter = filter, .memory_limit = TREE_MEMORY_LIMIT});
    VEC_FOREACH (profile, &view->profiles)
        call_tree_add(view->tree, *profile, SIDE_SHOWN, NULL);
    view->tree->options.filter = NULL;
    call_tree_finish(view->tree);

    AUTO_OUTLINE outline = outline_of(view->tree, OUTLINE_BY_NAME);
    view->shown_total = outline.rows.items[0].total.of[SIDE_SHOWN];
    view->functions.count = 0;
    if (view->callees.count)
        outline_callers(&outline,
                        present_title(view->tree, &view->callees.items[view->callees.count - 1]),
                        &view->functions);
    else
        outline_functions(&outline, 0, &view->functions);
    // Callers matter by all that they bring, even to a function with no self time.
    function_rows_sort(&view->functions, view->order == FUNCTIONS_BY_SELF && view->callees.count
                                             ? FUNCTIONS_BY_TOTAL
                                             : view->order);
}

static void move_cursor(struct top_view *view, enum top_pane pane, int64_t rows)
{
    int64_t count = pane == PANE_FUNCTIONS ? view->functions.count : view->processes.count;
    view->cursors[pane] = MAX(MIN((int64_t)view->cursors[pane] + rows, count - 1), 0);
}

// Once moved from the top, a cursor stays on its function or process as the rows trade places.
static void refresh(struct top_view *view)
{
    size_t *function = &view->cursors[PANE_FUNCTIONS], *process = &view->cursors[PANE_PROCESSES];
    CLEANUP(top_function_free) struct top_function chosen = {0};
    if (*function)
        chosen = function_at(view, *function);
    int64_t pid = *process ? view->processes.items[*process].pid : -1;
    list_processes(view);
    list_functions(view);
    string_id title = *function ? present_title(view->tree, &chosen) : INTERN_NONE;
    for (size_t i = 0; title != INTERN_NONE && i < view->functions.count; i++) {
        if (text_equal(view->functions.items[i].name, call_tree_string(view->tree, title)))
            *function = i;
    }
    for (size_t i = 0; i < view->processes.count; i++) {
        if (view->processes.items[i].pid == pid)
            *process = i;
    }
    move_cursor(view, PANE_FUNCTIONS, 0);
    move_cursor(view, PANE_PROCESSES, 0);
}

void top_view_add(struct top_view *view, struct profile *profile)
{
    if (view->is_paused) {
        profile_free(profile);
        return;
    }
    vec_push(&view->profiles, profile);
    // The oldest goes once it lies mostly outside the window.
    int64_t duration = view->duration + profile->duration_nanos;
    while (view->profiles.count > 1 &&
           duration - view->profiles.items[0]->duration_nanos / 2 > (int64_t)view->window) {
        duration -= view->profiles.items[0]->duration_nanos;
        profile_free(view->profiles.items[0]);
        vec_splice(&view->profiles, 0, 1, NULL, 0);
    }
    refresh(view);
}

static void open_row(struct top_view *view)
{
    size_t cursor = view->cursors[view->pane];
    if (view->pane == PANE_FUNCTIONS && view->functions.count) {
        vec_push(&view->callees, function_at(view, cursor));
    } else if (view->pane == PANE_PROCESSES && view->processes.count) {
        view->pid = view->processes.items[cursor].pid;
        view->pane = PANE_FUNCTIONS;
        close_callees(view);
    }
}

static void go_back(struct top_view *view)
{
    if (view->callees.count)
        top_function_free(&view->callees.items[--view->callees.count]);
    else
        view->pid = 0;
}

// The keys that leave the lists as they are.
static void press_quiet_key(struct top_view *view, int key)
{
    static const struct {
        int key, rows;
    } moves[] = {{KEY_UP, -1},  {'k', -1}, {KEY_PAGE_UP, -PAGE_ROWS},  {KEY_HOME, INT32_MIN},
                 {KEY_DOWN, 1}, {'j', 1},  {KEY_PAGE_DOWN, PAGE_ROWS}, {KEY_END, INT32_MAX}};
    for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
        if (moves[i].key == key)
            move_cursor(view, view->pane, moves[i].rows);
    }
    if (key == '\t')
        view->pane = (view->pane + 1) % PANE_COUNT;
    if (key == ' ')
        view->is_paused = !view->is_paused;
}

void top_view_press(struct top_view *view, int key)
{
    switch (key) {
    case '\n':
    case '\r':
    case 'c':
    case KEY_RIGHT:
        open_row(view);
        break;
    case KEY_ESCAPE:
    case KEY_LEFT:
    case '\b':
    case 0x7f:
        go_back(view);
        break;
    case 's':
        view->order = FUNCTIONS_BY_SELF;
        break;
    case 't':
        view->order = FUNCTIONS_BY_TOTAL;
        break;
    case 'n':
        view->order = FUNCTIONS_BY_NAME;
        break;
    default:
        press_quiet_key(view, key);
        return;
    }
    view->cursors[PANE_FUNCTIONS] = 0;
    refresh(view);
}
