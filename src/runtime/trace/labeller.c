#include "runtime/trace/labeller.h"

#include "base/notices.h"
#include "base/text.h"
#include "runtime/go/label_recipe.h"
#include "runtime/recipe/plan.h"
#include "runtime/trace/thread_context.h"

// Python with a few large packages maps some hundreds.
#define MAX_SEARCHED_FILES 1024

// One way of keeping the context, in the first file that was seen to have it.
struct keeper {
    struct recipe_plan plan;
    char *path; // NULL if there is no such file
    uint64_t start;
};

struct trace_labeller {
    struct keeper thread, go;
    uint64_t checked_files, searched_files; // as address_space_files_changed_at() had it
    bool has_met_span;
};

static void release(struct keeper *keeper)
{
    recipe_plan_stop(&keeper->plan);
    free(TAKE_PTR(keeper->path));
}

void trace_labeller_free(struct trace_labeller *labeller)
{
    if (!labeller)
        return;
    release(&labeller->thread);
    release(&labeller->go);
    free(labeller);
}

static struct trace_labeller *labeller_in(struct trace_labeller **place)
{
    if (!*place) {
        *place = NEW(struct trace_labeller);
        (*place)->searched_files = UINT64_MAX;
    }
    return *place;
}

// Takes the recipe, if there is one.
static void keep(struct keeper *keeper, struct recipe *recipe, const struct runtime_sample *sample,
                 const struct mapping *mapping)
{
    const struct code_segment *code = &mapping->object->facts.context.code;
    struct runtime_image image = {.bias = mapping->start - mapping->offset + code->offset -
                                          code->address,
                                  .code_start = code->address,
                                  .mapping = mapping};
    keeper->path = xstrdup(mapping->backing->path);
    keeper->start = mapping->start;
    if (recipe)
        recipe_plan_start_extra(&keeper->plan, recipe, sample, &image);
}

static void start_go(struct keeper *keeper, const struct runtime_sample *sample,
                     const struct mapping *mapping)
{
    struct object *object = mapping->object;
    struct go_label_layout layout = go_label_layout_of(object->facts.context.go_minor);
    keep(keeper, layout.in_goroutine ? go_label_recipe(layout) : NULL, sample, mapping);
    if (!layout.in_goroutine && !object->said_unread_labels)
        notice_say("%s is built with a Go whose pprof labels this profd cannot read",
                   mapping->backing->path);
    object->said_unread_labels = true;
}

static void consider(struct trace_labeller **place, const struct runtime_sample *sample,
                     const struct mapping *mapping)
{
    const struct context_facts *facts = mapping->object ? &mapping->object->facts.context : NULL;
    if (!facts || context_facts_are_empty(facts) ||
        mapping->offset >= facts->code.offset + facts->code.size ||
        facts->code.offset >= mapping->offset + (mapping->end - mapping->start))
        return;
    struct trace_labeller *labeller = labeller_in(place);
    if (facts->go_minor && !labeller->go.path)
        start_go(&labeller->go, sample, mapping);
    if (!facts->variable.model || labeller->thread.path)
        return;
    // A library that has no relocation for the variable never sets it.
    if (facts->variable.model != TLS_STATIC || mapping->backing == sample->target->process->exe)
        keep(&labeller->thread, thread_context_recipe(facts), sample, mapping);
}

// The SDK's library is seldom on a stack, so the process context is what makes profd look for it.
static void search_files(struct trace_labeller **place, const struct trace_request *request)
{
    struct trace_labeller *labeller = labeller_in(place);
    const struct address_space *space = request->sample->input->space;
    uint64_t changed_at = address_space_files_changed_at(space);
    if (labeller->thread.path || labeller->searched_files == changed_at ||
        !target_may_wait(request->sample->target))
        return;
    size_t count, searched = 0;
    struct mapping *mappings = address_space_mappings(space, &count);
    for (size_t i = 0; i < count && searched < MAX_SEARCHED_FILES && !labeller->thread.path; i++) {
        if (mappings[i].backing->kind != BACKING_FILE)
            continue;
        searched++;
        if (!mappings[i].object || !mappings[i].object->was_examined)
            request->host->examine(request->host->targets.context, &mappings[i]);
        consider(place, request->sample, &mappings[i]);
    }
    if (target_may_wait(request->sample->target))
        labeller->searched_files = changed_at;
}

static void release_if_unloaded(struct keeper *keeper, const struct address_space *space)
{
    const struct mapping *mapping = keeper->path ? address_space_find(space, keeper->start) : NULL;
    if (keeper->path && !(mapping && text_after(mapping->backing->path, keeper->path)))
        release(keeper);
}

static void discover(struct trace_labeller **place, const struct trace_request *request)
{
    const struct runtime_sample *sample = request->sample;
    uint64_t changed_at = address_space_files_changed_at(sample->input->space);
    if (*place && (*place)->checked_files != changed_at) {
        (*place)->checked_files = changed_at;
        release_if_unloaded(&(*place)->thread, sample->input->space);
    }
    // From the root, since the executable's variable takes the place of any library's.
    const struct mapping *known = NULL;
    for (size_t i = sample->stack->depth; i-- > 0;) {
        if (sample->stack->frames[i].mapping != known)
            consider(place, sample, known = sample->stack->frames[i].mapping);
    }
    if (request->watch->published.has_thread_context && request->may_wait)
        search_files(place, request);
}

// Returns whether it has given the ids.
static bool read_thread(struct trace_labeller *labeller, const struct trace_request *request,
                        struct own_labels *labels)
{
    struct context_watch *watch = request->watch;
    struct recipe_output output = recipe_output_open(&labeller->thread.plan, request->sample);
    struct thread_context_news news =
        thread_context_decode(output.reader, &watch->published, labels);
    recipe_output_close_extra(&output);
    // An SDK has published its process context by the time that it starts a span.
    watch->is_urgent |= watch->address ? news.lacks_key : news.is_valid && !labeller->has_met_span;
    labeller->has_met_span |= news.is_valid;
    return news.has_ids;
}

static void read_go(struct keeper *go, const struct runtime_sample *sample,
                    struct go_label_decoder *decoder)
{
    struct recipe_output output = recipe_output_open(&go->plan, sample);
    go_label_recipe_decode(output.reader, sample->sample->record->goroutine, decoder);
    recipe_output_close_extra(&output);
}

void trace_label_sample(struct trace_labeller **place, const struct trace_request *request,
                        struct stack_edits *edits)
{
    const struct sample_record *record = request->sample->sample->record;
    if (record->flags & SAMPLE_COMPAT)
        return;
    discover(place, request);
    struct trace_labeller *labeller = *place;
    if (!labeller)
        return;
    edits->lacks_labels = (labeller->thread.plan.own.plans || labeller->go.plan.own.plans) &&
                          !record->heap_parts.plans[0] && !record->is_heap_lost;
    struct own_labels *labels = &edits->labels;
    bool has_ids = labeller->thread.path && read_thread(labeller, request, labels);
    if (labeller->go.path)
        read_go(
            &labeller->go, request->sample,
            &(struct go_label_decoder){.out = labels, .has_trace = has_ids, .has_span = has_ids});
}
