#include "runtime/recipe/plan.h"

#include <assert.h>

struct waiting_recipe {
    struct recipe_code code;
    struct heap_plan wanted;
    uint64_t bias;
};

static void take_slot(struct recipe_plan *plan, const struct target *target)
{
    struct heap_plans *plans = target->plans;
    struct waiting_recipe *waiting = plan->waiting;
    if (!recipe_store_take(&plans->recipes, plans->maps.recipes, &waiting->code,
                           target->process ? target->process->cgroup_id : 0,
                           &waiting->wanted.recipe))
        return;
    process_plan_init(&plan->own, plans, &waiting->wanted, waiting->bias);
    plan->own.is_extra = plan->is_extra;
    free(TAKE_PTR(plan->waiting));
}

static void start(struct recipe_plan *plan, struct recipe *recipe, const struct target *target,
                  struct heap_plan *wanted, uint64_t bias)
{
    assert(!plan->own.plans);
    recipe_link(recipe);
    wanted->kind = HEAP_RECIPE;
    memcpy(wanted->recipe.arguments, recipe->arguments, sizeof(recipe->arguments));
    plan->waiting = plan->waiting ?: NEW(struct waiting_recipe);
    plan->waiting->code = recipe->code;
    memcpy(&plan->waiting->wanted, wanted, sizeof(*wanted)); // its padding is hashed too
    plan->waiting->bias = bias;
    free(recipe);
    take_slot(plan, target);
}

void recipe_plan_start(struct recipe_plan *plan, struct recipe *recipe,
                       const struct runtime_sample *sample, const struct runtime_image *image,
                       uint64_t launched_at)
{
    struct heap_plan wanted;
    memset(&wanted, 0, sizeof(wanted));
    if (image->mapping->backing == sample->target->process->exe) {
        wanted.anchor = ANCHOR_CODE_START;
        wanted.address = image->code_start;
    } else if (launched_at) {
        wanted.anchor = ANCHOR_IMPORT;
        wanted.address = launched_at;
        wanted.witness_at = image->lookup->witness_at;
        wanted.witness_to = image->lookup->witness_to;
    } else {
        wanted.anchor = ANCHOR_GIVEN;
        wanted.address = image->bias;
    }
    start(plan, recipe, sample->target, &wanted, image->bias);
}

void recipe_plan_start_for_process(struct recipe_plan *plan, struct recipe *recipe,
                                   const struct runtime_sample *sample, uint64_t bias)
{
    struct heap_plan wanted;
    memset(&wanted, 0, sizeof(wanted));
    wanted.anchor = ANCHOR_GIVEN;
    wanted.address = bias;
    start(plan, recipe, sample->target, &wanted, bias);
}

void recipe_plan_start_extra(struct recipe_plan *plan, struct recipe *recipe,
                             const struct runtime_sample *sample, const struct runtime_image *image)
{
    plan->is_extra = true;
    recipe_plan_start(plan, recipe, sample, image, 0);
}

void recipe_plan_stop(struct recipe_plan *plan)
{
    if (plan->own.plans) {
        process_plan_withdraw(&plan->own);
        recipe_store_release(&plan->own.plans->recipes, &plan->own.plan.recipe);
    }
    free(plan->waiting);
    *plan = (struct recipe_plan){0};
}

struct recipe_output recipe_output_open(struct recipe_plan *plan,
                                        const struct runtime_sample *sample)
{
    const struct sample_record *record = sample->sample->record;
    struct recipe_output output = {.plan = plan, .sample = sample};
    struct reader reader = process_plan_bytes(&plan->own, sample->sample);
    struct recipe_head head;
    // The plan of an executable only guesses where a library lies.
    if (!reader_copy(&reader, &head, sizeof(head)) || head.bias != plan->own.bias)
        return output;
    recipe_store_enter(&plan->own.plans->recipes, record->time);
    output.reader = reader;
    output.ending = head.ending;
    output.is_whole = head.ending == RECIPE_FINISHED;
    output.is_own = true;
    return output;
}

static void follow(const struct recipe_output *output, bool lacks_frames)
{
    struct process_plan *own = &output->plan->own;
    const struct sample *sample = output->sample->sample;
    struct target *target = output->sample->target;
    if (output->plan->waiting)
        take_slot(output->plan, target);
    if (own->plans && !target->process->replaced_at)
        process_plan_follow(own, &target->own_plans, sample, lacks_frames || !output->is_own);
    target->needs_own_plan |= own->needs_process;
}

void recipe_output_close(struct recipe_output *output, struct stack_edits *edits, bool lacks_frames)
{
    struct process_plan *own = &output->plan->own;
    const struct sample *sample = output->sample->sample;
    if (output->is_own)
        recipe_store_leave(&own->plans->recipes);
    if (!edits)
        return;
    struct reader bytes = process_plan_bytes(own, sample);
    bool has_begun = output->is_own && reader_left(&bytes) > sizeof(struct recipe_head);
    edits->is_cut |=
        sample->record->is_heap_lost || (has_begun && (!output->is_whole || output->reader.failed));
    edits->lacks_frames |= lacks_frames;
    follow(output, lacks_frames);
}

void recipe_output_close_extra(struct recipe_output *output)
{
    recipe_output_close(output, NULL, false);
    follow(output, false);
}

bool recipe_read_key(struct recipe_output *output, uint64_t *key)
{
    struct recipe_section section = {0};
    bool is_read = reader_copy(&output->reader, &section, sizeof(section));
    *key = section.key;
    return is_read && section.position == output->reader.position;
}

void recipe_keep_digest(struct recipe_output *output, uint64_t key, struct reader bytes)
{
    struct heap_plans *plans = output->plan->own.plans;
    recipe_store_keep(&plans->recipes, plans->maps.kept_sections, key, bytes);
}

struct reader recipe_find_digest(const struct recipe_output *output, uint64_t key)
{
    return recipe_store_find(&output->plan->own.plans->recipes, key);
}

struct reader recipe_read_section(struct recipe_output *output)
{
    struct reader *reader = &output->reader;
    struct recipe_section section;
    if (!reader_copy(reader, &section, sizeof(section)))
        return *reader;
    struct reader bytes;
    if (!section.position) {
        bytes = recipe_find_digest(output, section.key);
    } else if (section.position != reader->position) {
        bytes = reader_at(reader, section.position);
        bytes = reader_slice(&bytes, section.size);
    } else {
        bytes = reader_slice(reader, section.size);
        if (section.key && !bytes.failed)
            recipe_keep_digest(output, section.key, bytes);
    }
    reader->failed |= bytes.failed;
    return bytes;
}

struct reader recipe_read_bytes(struct reader *reader)
{
    uint64_t size = reader_u64(reader);
    struct reader bytes = reader_slice(reader, size);
    reader_bytes(reader, -size % sizeof(uint64_t));
    return bytes;
}

char *recipe_read_text(struct reader *reader, char *out, size_t size)
{
    struct reader bytes = recipe_read_bytes(reader);
    size_t length = MIN(reader_left(&bytes), size - 1);
    reader_copy(&bytes, out, length);
    out[length] = '\0';
    return out;
}
