#include "cli/top_view.h"

#include <inttypes.h>

#include "base/text.h"
#include "base/u64map.h"
#include "base/units.h"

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

static int64_t rank_of(const struct top_view *view, struct amount amount)
{
    return view->sorts_by_growth ? amount_change(amount) : amount.of[SIDE_SHOWN];
}

static int compare_processes(const void *first, const void *second, void *view)
{
    const struct top_process *a = first, *b = second;
    return COMPARE(rank_of(view, b->held), rank_of(view, a->held))
               ?: COMPARE(b->sum, a->sum) ?: COMPARE(a->pid, b->pid);
}

// `positions` leads from a PID to its position + 1.
static struct top_process *process_of(struct top_view *view, struct u64map *positions,
                                      const struct profile *profile, size_t sample)
{
    uint32_t labels = profile_sample(profile, sample)->labels;
    const struct profile_label *label = profile_find_label(profile, labels, "pid");
    int64_t pid = label ? label->number : 0;
    if (!u64map_get(positions, pid)) {
        vec_push(&view->processes, {.pid = pid});
        u64map_put(positions, pid, (void *)view->processes.count);
    }
    struct top_process *process = &view->processes.items[(uintptr_t)u64map_get(positions, pid) - 1];
    process->comm = label_text(profile, labels, "comm");
    process->service = label_text(profile, labels, "service_name");
    return process;
}

// Whether a profile tells the levels of one side, at its end.
static bool is_side(const struct top_view *view, size_t position, enum side side)
{
    return position == (side == SIDE_BASE ? 0 : view->profiles.count - 1);
}

static uint64_t lost_in(const struct profile *profile)
{
    uint64_t count = 0;
    VEC_FOREACH (comment, &profile->comments) {
        const char *number = text_after(profile_string(profile, *comment), PROFILE_LOST_COMMENT);
        if (number)
            parse_number(number, 0, INT64_MAX, &count, NULL);
    }
    return count;
}

static void list_processes(struct top_view *view)
{
    CLEANUP(u64map_free) struct u64map positions = {0};
    const struct kind *kind = view->kind;
    size_t summed = kind->main_value - (kind->has_levels ? kind_value_count(kind) / 2 : 0);
    view->processes.count = 0;
    view->total = view->sampled_duration = 0;
    view->held = (struct amount){0};
    view->lost = 0;
    for (size_t position = 0; position < view->profiles.count; position++) {
        const struct profile *profile = view->profiles.items[position];
        bool is_in_window = position > 0 || !kind->has_levels;
        view->sampled_duration += is_in_window ? profile->duration_nanos : 0;
        view->lost += lost_in(profile);
        for (size_t i = 0; i < profile_sample_count(profile); i++) {
            struct top_process *process = process_of(view, &positions, profile, i);
            const int64_t *values = profile_values(profile, i);
            process->sum += is_in_window ? values[summed] : 0;
            view->total += is_in_window ? values[summed] : 0;
            struct amount held = {0};
            for (enum side side = 0; side < SIDE_COUNT && kind->has_levels; side++)
                held.of[side] = is_side(view, position, side) ? values[kind->main_value] : 0;
            amount_add(&process->held, held);
            amount_add(&view->held, held);
        }
    }
    if (view->processes.count)
        qsort_r(view->processes.items, view->processes.count, sizeof(*view->processes.items),
                compare_processes, view);
}

static void build_tree(struct top_view *view)
{
    AUTO_FREE char *condition = xasprintf("pid=%" PRId64, view->pid);
    CLEANUP(filter_freep)
    struct filter *filter = filter_new(&(string_list){&condition, view->pid != 0, 0}, NULL, NULL);
    call_tree_freep(&view->tree);
    view->tree = call_tree_new(
        &(struct call_tree_options){.filter = filter, .memory_limit = TREE_MEMORY_LIMIT});
    for (size_t position = 0; position < view->profiles.count; position++) {
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            if (view->kind->has_levels ? is_side(view, position, side) : side == SIDE_SHOWN)
                call_tree_add(view->tree, view->profiles.items[position], side, NULL);
        }
    }
    view->tree->options.filter = NULL;
    call_tree_finish(view->tree);
}

static enum function_order order_in_force(const struct top_view *view)
{
    // Callers matter by all that they bring, even to a function with no self time.
    return view->order == FUNCTIONS_BY_SELF && view->callees.count ? FUNCTIONS_BY_TOTAL
                                                                   : view->order;
}

static int compare_functions(const void *first, const void *second, void *view)
{
    const struct function_row *a = first, *b = second;
    int by_self = COMPARE(rank_of(view, b->self), rank_of(view, a->self));
    int by_total = COMPARE(rank_of(view, b->total), rank_of(view, a->total));
    enum function_order order = order_in_force(view);
    if (order == FUNCTIONS_BY_TOTAL && by_total)
        return by_total;
    if (order == FUNCTIONS_BY_NAME)
        return strcmp(a->name, b->name);
    // Nearly all memory is touched in a few functions, and their callers should come next.
    bool has_levels = ((const struct top_view *)view)->kind->has_levels;
    return by_self ?: (has_levels ? by_total : 0) ?: strcmp(a->name, b->name);
}

static void list_functions(struct top_view *view)
{
    build_tree(view);
    AUTO_OUTLINE outline = outline_of(view->tree, OUTLINE_BY_NAME);
    view->shown_total = outline.rows.items[0].total.of[SIDE_SHOWN];
    view->functions.count = 0;
    if (view->callees.count)
        outline_callers(&outline,
                        present_title(view->tree, &view->callees.items[view->callees.count - 1]),
                        &view->functions);
    else
        outline_functions(&outline, 0, &view->functions);
    if (view->functions.count)
        qsort_r(view->functions.items, view->functions.count, sizeof(*view->functions.items),
                compare_functions, view);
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

static int64_t end_of(const struct profile *profile)
{
    return profile->time_nanos + profile->duration_nanos;
}

// Of a window that begins with this profile.
static int64_t duration_from(const struct top_view *view, size_t first)
{
    struct profile **profiles = view->profiles.items;
    int64_t duration = 0;
    for (size_t i = first + view->kind->has_levels; i < view->profiles.count; i++)
        duration += profiles[i]->duration_nanos;
    if (!view->kind->has_levels)
        return duration;
    // Memory goes on growing during a pause.
    return MAX(duration, end_of(profiles[view->profiles.count - 1]) - end_of(profiles[first]));
}

void top_view_add(struct top_view *view, struct profile *profile)
{
    if (view->is_paused) {
        profile_free(profile);
        return;
    }
    vec_push(&view->profiles, profile);
    // The oldest interval goes once it lies mostly outside the window.
    while (view->profiles.count > 1U + view->kind->has_levels &&
           (duration_from(view, 0) + duration_from(view, 1)) / 2 > (int64_t)view->window) {
        profile_free(view->profiles.items[0]);
        vec_splice(&view->profiles, 0, 1, NULL, 0);
    }
    view->duration = duration_from(view, 0);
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
    case 'g':
        view->sorts_by_growth = view->kind->has_levels && !view->sorts_by_growth;
        view->cursors[PANE_PROCESSES] = 0;
        break;
    default:
        press_quiet_key(view, key);
        return;
    }
    view->cursors[PANE_FUNCTIONS] = 0;
    refresh(view);
}
