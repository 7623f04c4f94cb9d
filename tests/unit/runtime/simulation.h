// Runs a recipe as BPF would, on memory that a test or a fuzzer supplies.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "recipe_machine.h"
#include "runtime/recipe/plan.h"

struct simulation {
    // The process's memory: these bytes at this address, unless there is a function to read it.
    struct reader memory;
    uint64_t address;
    bool (*read)(void *out, size_t size, uint64_t address);
    size_t reads;
    uint16_t start;                // of its output, as if another runtime's came first
    struct recipe_machine machine; // its inputs may be set
    struct recipe_plan plan;
    struct runtime_sample sample; // `stack` and `input` may be set

    struct recipe_code code;
    struct heap_plans plans;
    struct process process;
    struct target target;
    struct sample_record record;
    struct sample taken;
    _Alignas(uint64_t) uint8_t output[MAX_HEAP_BYTES + MAX_RECIPE_PIECE];
};

RECIPE_INLINE bool host_read(void *host, UNUSED bool is_other, void *out, __u64 size, __u64 address)
{
    struct simulation *simulation = host;
    simulation->reads++;
    struct reader bytes = reader_at(&simulation->memory, address - simulation->address);
    return simulation->read ? simulation->read(out, size, address) : reader_copy(&bytes, out, size);
}

RECIPE_INLINE __u64 host_read_text(void *host, bool is_other, void *out, __u64 size, __u64 address)
{
    for (char *text = out; text < (char *)out + size; text++) {
        if (!host_read(host, is_other, text, 1, address++))
            return 0;
        if (!*text)
            return text + 1 - (char *)out;
    }
    return size;
}

RECIPE_INLINE const struct kept_sections *host_kept_sections(void *host)
{
    return ((struct simulation *)host)->plans.recipes.kept;
}

RECIPE_INLINE __u64 host_at_most(__u64 value, __u64 limit)
{
    return MIN(value, limit);
}

// It frees the recipe.
static inline struct simulation *simulation_new(struct recipe *recipe, uint64_t bias)
{
    struct simulation *simulation = NEW(struct simulation);
    simulation->plans.maps = NO_HEAP_PLAN_MAPS;
    simulation->plans.maps.kept_sections = memfd_create("kept", MFD_CLOEXEC);
    if (ftruncate(simulation->plans.maps.kept_sections, sizeof(struct kept_sections)) < 0)
        abort();
    simulation->target =
        (struct target){.process = &simulation->process, .plans = &simulation->plans};
    simulation->taken = (struct sample){.record = &simulation->record, .heap = simulation->output};
    simulation->sample =
        (struct runtime_sample){.target = &simulation->target, .sample = &simulation->taken};
    simulation->machine.values[INPUT_BIAS] = bias;
    memcpy(&simulation->machine.values[INPUT_ARGUMENTS], recipe->arguments,
           sizeof(recipe->arguments));
    struct recipe *linked = xmemdup(recipe, sizeof(*recipe));
    recipe_link(linked);
    simulation->code = linked->code;
    free(linked);
    recipe_plan_start_for_process(&simulation->plan, recipe, &simulation->sample, bias);
    return simulation;
}

static inline void simulation_free(struct simulation *simulation)
{
    recipe_plan_stop(&simulation->plan);
    recipe_store_free(&simulation->plans.recipes);
    close(simulation->plans.maps.kept_sections);
    free(simulation);
}

// Takes a sample, which recipe_output_open(&simulation->plan, &simulation->sample) then reads.
static inline enum recipe_ending simulation_run(struct simulation *simulation)
{
    struct recipe_run run = {&simulation->machine, &simulation->code, simulation->output,
                             simulation};
    machine_start(run.machine, simulation->start);
    for (size_t i = 0; i < MAX_RECIPE_STEPS && !machine_step(&run, false); i++)
        continue;
    simulation->record.heap_parts.plans[0] = simulation->plan.own.plan.id;
    simulation->record.heap_parts.starts[0] = simulation->start;
    simulation->record.heap_size = machine_finish(&run);
    return run.machine->ending;
}
