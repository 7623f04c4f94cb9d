// Any bytes as a file with trace context, as a process context, as the memory of a thread or a
// goroutine, and as what a sample carries.
#include "../unit/runtime/simulation.h"
#include "base/text.h"
#include "fuzz.h"
#include "runtime/go/label_recipe.h"
#include "runtime/trace/thread_context.h"

#define START 0x10000

static void examine(const struct elf_file *file, UNUSED struct symbol_lookup *lookup)
{
    context_facts_of(file);
}

// As one sample of a program with both would be.
static void decode(struct reader output, const struct published *published)
{
    static struct own_labels labels;
    own_labels_clear(&labels);
    bool has_ids = thread_context_decode(output, published, &labels).has_ids;
    struct reader head = output;
    go_label_recipe_decode(
        output, reader_u64(&head),
        &(struct go_label_decoder){.out = &labels, .has_trace = has_ids, .has_span = has_ids});
    REQUIRE(labels.count < MAX_OWN_LABELS);
    struct reader bytes = reader_of(labels.bytes, labels.size);
    for (struct own_label label; own_labels_next(&bytes, &label); labels.count--)
        REQUIRE(*label.key && utf8_is_valid(label.value, strlen(label.value)));
    REQUIRE(!labels.count);
}

static void run(struct recipe *recipe, struct reader memory, const struct published *published)
{
    struct simulation *simulation = simulation_new(recipe, 0);
    simulation->memory = memory;
    simulation->address = START;
    simulation->machine.values[INPUT_THREAD_POINTER] = START - GOROUTINE_FROM_THREAD_POINTER;
    REQUIRE(simulation_run(simulation) == RECIPE_FINISHED);
    struct reader output = reader_of(simulation->output, simulation->record.heap_size);
    decode(reader_at(&output, sizeof(struct recipe_head)), published);
    simulation_free(simulation);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_examine(data, size, examine);
    struct reader bytes = reader_of(data, size);
    CLEANUP(published_free) struct published published = {0};
    published_parse(&published, bytes);
    decode(bytes, &published);
    struct context_facts facts = {
        .variable = {.model = TLS_STATIC, .offset = GOROUTINE_FROM_THREAD_POINTER}};
    run(thread_context_recipe(&facts), bytes, &published);
    run(go_label_recipe(go_label_layout_of(23)), bytes, &published);
    run(go_label_recipe(go_label_layout_of(26)), bytes, &published);
    return 0;
}
