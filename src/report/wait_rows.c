#include "report/wait_rows.h"

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "report/waits.h"
#include "report/wording.h"

// A place is a call and this many of the program's functions. It goes on through those that only
// wait for their callers, since all waits of a program may share them.
#define PLACE_CALLERS 2
#define MAX_PLACE_FRAMES 6
// How far above a call those functions are looked for.
#define SEARCHED_FRAMES 64
#define SHOWN_NAME_LENGTH 120
#define NAMED_IDLE_PLACES 3
#define NAMED_REASONS 3
// With less than this besides, a program has done nothing but wait, and that is the finding.
#define NEXT_TO_NOTHING (100 * MILLISECOND)
#define NEXT_TO_NOTHING_PART 50 // of a shorter profile

// The sites of a stack from its last frame up, and which of them name the place.
struct place {
    uint32_t sites[SEARCHED_FRAMES];
    size_t count;
    size_t chosen[MAX_PLACE_FRAMES];
    size_t chosen_count;
};

struct namer {
    const struct call_tree *tree;
    struct wait_frame *frames; // for each site
    bool *is_known;
    struct wait_frame_cache cache;
};

static struct namer namer_of(const struct call_tree *tree)
{
    size_t count = intern_count(&tree->sites);
    return (struct namer){.tree = tree,
                          .frames = xcalloc(count, sizeof(struct wait_frame)),
                          .is_known = xcalloc(count, sizeof(bool))};
}

static void namer_free(struct namer *namer)
{
    free(namer->frames);
    free(namer->is_known);
    wait_frame_cache_free(&namer->cache);
}

static struct wait_frame frame_of(struct namer *namer, uint32_t id)
{
    if (!namer->is_known[id]) {
        const struct call_tree *tree = namer->tree;
        const struct call_site *site = call_tree_site(tree, id);
        namer->frames[id] = wait_frame_of(&namer->cache, call_tree_string(tree, site->name),
                                          call_tree_string(tree, site->module),
                                          call_tree_string(tree, site->file), site->kind);
        namer->is_known[id] = true;
    }
    return namer->frames[id];
}

static enum site_mark mark_of(const struct call_tree *tree, uint32_t site)
{
    return call_tree_site(tree, site)->mark;
}

// Gives false once the place has all that it can use.
static bool place_add(struct place *place, const struct call_tree *tree, uint32_t site)
{
    if (site == CALL_TREE_ROOT || mark_of(tree, site) != MARK_NONE)
        return false;
    place->sites[place->count++] = site;
    return place->count < SEARCHED_FRAMES;
}

static bool is_programs(struct wait_frame frame)
{
    return frame.origin == ORIGIN_PROGRAM && !frame.is_truncation;
}

// Takes the program's named functions. If those are too few, its unnamed ones will do, and if it
// has none at all, a library's or any.
static void choose_frames(struct namer *namer, struct place *place, size_t callers)
{
    size_t own = 0, named = 0, library = 0, end = 0;
    for (; end < place->count; end++) {
        struct wait_frame frame = frame_of(namer, place->sites[end]);
        // Above main, or a thread's function, there is only what starts them.
        if (own && frame.origin == ORIGIN_SYSTEM)
            break;
        own += is_programs(frame);
        library += end && frame.origin == ORIGIN_LIBRARY && frame.is_named;
        named += end && is_programs(frame) && frame.is_named;
    }
    place->chosen_count = MIN(place->count, 1);
    for (size_t at = 1; at < end && callers && place->chosen_count < MAX_PLACE_FRAMES; at++) {
        struct wait_frame frame = frame_of(namer, place->sites[at]);
        if (own ? !is_programs(frame) || (!frame.is_named && named >= PLACE_CALLERS)
                : library && frame.origin != ORIGIN_LIBRARY)
            continue;
        place->chosen[place->chosen_count++] = at;
        callers -= callers > 1 || !frame.hints_at_wait;
    }
}

static uint32_t name_place(struct namer *namer, struct place *place, size_t callers,
                           struct intern *texts)
{
    choose_frames(namer, place, callers);
    AUTO_BUFFER text = {0};
    buffer_puts(&text, place->chosen_count ? "" : "[no stack]");
    for (size_t i = 0; i < place->chosen_count; i++) {
        const struct call_tree *tree = namer->tree;
        const char *title =
            call_tree_string(tree, tree->titles.items[place->sites[place->chosen[i]]]);
        title = wait_public_name(title);
        size_t length = strnlen(title, SHOWN_NAME_LENGTH);
        while ((title[length] & 0xc0) == 0x80) // within a character
            length--;
        buffer_printf(&text, "%s%.*s%s", i ? " < " : "", (int)length, title,
                      title[length] ? "..." : "");
    }
    return intern_add(texts, text.data, text.size);
}

static struct place place_at_node(const struct call_tree *tree, uint32_t node)
{
    struct place place = {0};
    while (place_add(&place, tree, tree->nodes.items[node].site))
        node = tree->nodes.items[node].parent;
    return place;
}

static struct place place_at_row(const struct outline *outline, uint32_t row)
{
    struct place place = {0};
    while (place_add(&place, outline->tree, outline->rows.items[row].site))
        row = outline->rows.items[row].parent;
    return place;
}

// A state's name without its brackets.
static uint32_t name_state(const struct call_tree *tree, uint32_t site, struct intern *texts)
{
    const char *name = call_tree_string(tree, call_tree_site(tree, site)->name);
    return intern_add(texts, name + 1, strlen(name) - 2);
}

// ---- The table ----

static int compare_sizes(struct amount a, struct amount b)
{
    return COMPARE(llabs(amount_change(b)), llabs(amount_change(a)));
}

static int compare_named(const void *first, const void *second)
{
    const struct named_amount *a = first, *b = second;
    return compare_sizes(a->amount, b->amount) ?: strcmp(a->name, b->name);
}

static int compare_waits(const void *first, const void *second)
{
    const struct wait_row *a = first, *b = second;
    return compare_sizes(a->amount, b->amount)
               ?: strcmp(a->place, b->place) ?: strcmp(a->state, b->state);
}

struct tabulator {
    const struct outline *outline;
    struct namer namer;
    struct wait_rows *table;
    struct intern row_ids, waker_ids;
    VEC(uint32_t) waker_positions; // for each of those ids, in its row
};

static void tabulator_free(struct tabulator *tabulator)
{
    namer_free(&tabulator->namer);
    intern_free(&tabulator->row_ids);
    intern_free(&tabulator->waker_ids);
    vec_free(&tabulator->waker_positions);
}

// The tree has all frames of running code. Its row is the call that the program made, as a wait's
// is.
static uint32_t find_running_call(struct tabulator *tabulator, uint32_t last)
{
    struct place place = place_at_row(tabulator->outline, last);
    struct wait_frame frames[SEARCHED_FRAMES];
    for (size_t i = 0; i < place.count; i++)
        frames[i] = frame_of(&tabulator->namer, place.sites[i]);
    for (size_t steps = wait_read_stack(frames, place.count, false).call; steps; steps--)
        last = tabulator->outline->rows.items[last].parent;
    return last;
}

static uint32_t add_wait(struct tabulator *tabulator, uint32_t state, uint32_t last,
                         struct amount amount)
{
    struct wait_rows *table = tabulator->table;
    struct place place = place_at_row(tabulator->outline, last);
    uint32_t key[] = {state, name_place(&tabulator->namer, &place, PLACE_CALLERS, &table->texts)};
    uint32_t id = intern_add_record(&tabulator->row_ids, key, sizeof(key));
    if (id == table->rows.count)
        vec_push(&table->rows, {.state = intern_bytes(&table->texts, state),
                                .place = intern_bytes(&table->texts, key[1])});
    amount_add(&table->rows.items[id].amount, amount);
    return id;
}

static void add_waker(struct tabulator *tabulator, uint32_t wait, uint32_t last)
{
    struct wait_rows *table = tabulator->table;
    struct wait_row *row = &table->rows.items[wait];
    struct place place = place_at_row(tabulator->outline, last);
    uint32_t key[] = {wait, name_place(&tabulator->namer, &place, PLACE_CALLERS, &table->texts)};
    uint32_t id = intern_add_record(&tabulator->waker_ids, key, sizeof(key));
    if (id == tabulator->waker_positions.count) {
        vec_push(&tabulator->waker_positions, row->wakers.count);
        vec_push(&row->wakers, {.name = intern_bytes(&table->texts, key[1])});
    }
    amount_add(&row->wakers.items[tabulator->waker_positions.items[id]].amount,
               tabulator->outline->rows.items[last].self);
}

struct wait_rows wait_rows_of(const struct outline *outline, size_t row)
{
    const struct call_tree *tree = outline->tree;
    const struct outline_row *rows = outline->rows.items;
    struct wait_rows table = {0};
    CLEANUP(tabulator_free)
    struct tabulator tabulator = {.outline = outline, .namer = namer_of(tree), .table = &table};
    uint32_t no_state = intern_add(&table.texts, "", 0);
    for (size_t i = row + 1; i < rows[row].end;) {
        enum site_mark mark = mark_of(tree, rows[i].site);
        if (!site_mark_is_state(mark)) {
            if (amount_weight(rows[i].self))
                add_wait(&tabulator, no_state, i, rows[i].self);
            i++;
            continue;
        }
        size_t end = rows[i].end;
        if (amount_weight(rows[i].total)) {
            uint32_t last = rows[i].parent;
            uint32_t wait = add_wait(
                &tabulator, name_state(tree, rows[i].site, &table.texts),
                mark == MARK_RUNNING ? find_running_call(&tabulator, last) : last, rows[i].total);
            while (++i < end) {
                if (amount_weight(rows[i].self))
                    add_waker(&tabulator, wait, i);
            }
        }
        i = end;
    }
    VEC_FOREACH (wait, &table.rows)
        vec_sort(&wait->wakers, compare_named);
    vec_sort(&table.rows, compare_waits);
    return table;
}

void wait_rows_free(struct wait_rows *rows)
{
    VEC_FOREACH (row, &rows->rows)
        vec_free(&row->wakers);
    vec_free(&rows->rows);
    intern_free(&rows->texts);
}

// For each node, the one of a state at or above it, or 0.
static uint32_t *find_states(const struct call_tree *tree)
{
    uint32_t *states = xcalloc(tree->nodes.count, sizeof(*states));
    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        states[i] = site_mark_is_state(mark_of(tree, node->site)) ? i : states[node->parent];
    }
    return states;
}

uint32_t *wait_owners_of(const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes.items;
    AUTO_FREE uint32_t *states = find_states(tree);
    CLEANUP(namer_free) struct namer namer = namer_of(tree);
    uint32_t *owners = xcalloc(tree->cells.count, sizeof(*owners));
    VEC_FOREACH (cell, &tree->cells) {
        uint32_t state = states[cell->node], owner = state ? nodes[state].parent : cell->node;
        struct place place = place_at_node(tree, owner);
        if (state && mark_of(tree, nodes[state].site) != MARK_RUNNING && place.count &&
            !is_programs(frame_of(&namer, place.sites[0]))) {
            choose_frames(&namer, &place, 1);
            for (size_t step = 0; place.chosen_count > 1 && step < place.chosen[1]; step++)
                owner = nodes[owner].parent;
        }
        owners[cell - tree->cells.items] = owner;
    }
    return owners;
}

uint32_t *wait_wakers_of(const struct call_tree *tree, struct intern *texts)
{
    AUTO_FREE uint32_t *states = find_states(tree);
    CLEANUP(namer_free) struct namer namer = namer_of(tree);
    uint32_t *wakers = xcalloc(tree->cells.count, sizeof(*wakers));
    intern_add(texts, "", 0);
    VEC_FOREACH (cell, &tree->cells) {
        if (!states[cell->node] || states[cell->node] == cell->node)
            continue;
        struct place place = place_at_node(tree, cell->node);
        wakers[cell - tree->cells.items] = name_place(&namer, &place, PLACE_CALLERS, texts);
    }
    return wakers;
}

bool *wait_cells_aside(const struct call_tree *tree)
{
    AUTO_FREE uint32_t *states = find_states(tree);
    bool *aside = xcalloc(tree->cells.count, sizeof(*aside));
    for (size_t i = 0; tree->idle_words && i < tree->cells.count; i++) {
        uint32_t state = states[tree->cells.items[i].node];
        aside[i] = mark_of(tree, tree->nodes.items[state].site) == MARK_IDLE;
    }
    return aside;
}

// ---- The heading ----

// Amounts by the id of a text.
struct sums {
    struct intern texts;
    VEC(struct named_amount) rows;
};

static void sums_free(struct sums *sums)
{
    intern_free(&sums->texts);
    vec_free(&sums->rows);
}

static void sums_add(struct sums *sums, uint32_t text, struct amount amount)
{
    if (text == sums->rows.count)
        vec_push(&sums->rows, {.name = intern_bytes(&sums->texts, text)});
    amount_add(&sums->rows.items[text].amount, amount);
}

static struct short_text word_amount(const struct call_tree *tree, struct amount amount)
{
    return word_value(tree, amount_change(amount), tree->has_base);
}

static bool has_only_idled(const struct call_tree *tree)
{
    int64_t duration = tree->sides[SIDE_SHOWN].duration;
    return tree->active_time <= MIN(duration / NEXT_TO_NOTHING_PART, (int64_t)NEXT_TO_NOTHING);
}

void wait_set_idle_aside(struct call_tree *tree)
{
    if (!tree->has_waits || has_only_idled(tree))
        return;
    AUTO_FREE uint32_t *states = find_states(tree);
    CLEANUP(namer_free) struct namer namer = namer_of(tree);
    CLEANUP(sums_free) struct sums places = {0};
    VEC_FOREACH (cell, &tree->cells) {
        const struct call_node *state = &tree->nodes.items[states[cell->node]];
        if (mark_of(tree, state->site) != MARK_IDLE)
            continue;
        struct place place = place_at_node(tree, state->parent);
        sums_add(&places, name_place(&namer, &place, 1, &places.texts), cell->amount);
        amount_add(&tree->idle, cell->amount);
        cell->amount = (struct amount){0};
    }
    vec_sort(&places.rows, compare_named);
    if (!places.rows.count)
        return;
    struct buffer text = {0};
    buffer_printf(&text, "idle, left out: %s (", word_amount(tree, tree->idle).text);
    for (size_t i = 0; i < MIN(places.rows.count, NAMED_IDLE_PLACES); i++)
        buffer_printf(&text, "%s%s in %s", i ? ", " : "",
                      word_amount(tree, places.rows.items[i].amount).text,
                      places.rows.items[i].name);
    if (places.rows.count > NAMED_IDLE_PLACES)
        buffer_printf(&text, " and %zu more", places.rows.count - NAMED_IDLE_PLACES);
    buffer_puts(&text, ")");
    tree->idle_words = buffer_take(&text);
}

// "sleeping 3.00s (lock 2.00s, disk 1.00s)", or nothing.
static void word_state(const struct call_tree *tree, const struct sums *sums, const char *state,
                       struct buffer *line)
{
    struct amount total = {0};
    AUTO_BUFFER reasons = {0};
    size_t count = 0;
    VEC_FOREACH (row, &sums->rows) {
        const char *rest = text_after(row->name, state);
        if (!rest)
            continue;
        amount_add(&total, row->amount);
        const char *reason = text_after(rest, CALL_TREE_REASON_SEPARATOR);
        if (reason && count++ < NAMED_REASONS)
            buffer_printf(&reasons, "%s%s %s", reasons.size ? ", " : " (", reason,
                          word_amount(tree, row->amount).text);
    }
    if (amount_weight(total))
        buffer_printf(line, "%s%s %s%s%s%s", line->size ? ", " : "", state,
                      word_amount(tree, total).text, count ? reasons.data : "",
                      count > NAMED_REASONS ? ", ..." : "", count ? ")" : "");
}

void word_waits(const struct call_tree *tree, string_list *lines)
{
    if (!tree->has_waits)
        return;
    AUTO_FREE uint32_t *states = find_states(tree);
    CLEANUP(sums_free) struct sums sums = {0};
    VEC_FOREACH (cell, &tree->cells) {
        uint32_t site = tree->nodes.items[states[cell->node]].site;
        if (states[cell->node] && amount_weight(cell->amount))
            sums_add(&sums, name_state(tree, site, &sums.texts), cell->amount);
    }
    vec_sort(&sums.rows, compare_named);
    AUTO_BUFFER line = {0};
    for (enum wait_state state = 0; state < STATE_COUNT; state++)
        word_state(tree, &sums, STATE_NAMES[state], &line);
    if (line.size)
        vec_push(lines, xstrdup(line.data));
    if (tree->idle_words)
        vec_push(lines, xstrdup(tree->idle_words));
}
