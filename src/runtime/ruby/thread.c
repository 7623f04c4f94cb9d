#include "runtime/ruby/thread.h"

#include "runtime/recipe/thread_local.h"
#include "runtime/ruby/frames.h"

#define WORD 8
// Ruby and its JITs have about 20 words for each thread. A program that embeds it may add more.
#define MAX_CONTEXT_WORDS 128
// A stack has 128 Ki words by default.
#define MAX_STACK_WORDS (1 << 27)
// A ractor's fields move by a few words with the C library and the patch release.
#define RACTOR_SLACK 8
#define IS_COLLECTING (1 << 5)

#define MUTEX_SIZE 40
#define ARM64_GLIBC_MUTEX_SIZE 48

// A context and its thread point at each other, and of these two only the context has a stack.
static struct recipe_value find_context(const struct ruby_recipe *ruby, struct recipe_value slot,
                                        size_t count, struct recipe_label absent)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_value end = recipe_add(recipe, slot, recipe_argument(recipe, count * WORD));
    struct recipe_label next = recipe_here(recipe);
    recipe_if(recipe, slot, RECIPE_AT_LEAST, end, absent);
    struct recipe_value context = recipe_load_word(recipe, slot, 0);
    recipe_set(recipe, slot, recipe_add(recipe, slot, WORD));
    recipe_if(recipe, context, RECIPE_HAS_ANY_BIT, WORD - 1, next);
    struct recipe_label former = recipe_on_fault(recipe, next);
    struct recipe_value words = recipe_load_word(recipe, context, RUBY_CONTEXT_STACK_WORDS);
    recipe_if(recipe, words, RECIPE_ABOVE, MAX_STACK_WORDS, next);
    struct recipe_value unused =
        recipe_subtract(recipe, recipe_load_word(recipe, context, RUBY_CONTEXT_FRAME),
                        recipe_load_word(recipe, context, RUBY_CONTEXT_STACK));
    recipe_if(recipe, unused, RECIPE_AT_LEAST, recipe_multiply(recipe, words, WORD), next);
    struct recipe_value thread = recipe_load_word(recipe, context, RUBY_CONTEXT_THREAD);
    recipe_if(recipe, recipe_load_word(recipe, thread, ruby->layout->thread_context),
              RECIPE_NOT_EQUAL, context, next);
    recipe_on_fault(recipe, former);
    return context;
}

// The collector's flag is the whole VM's. It is at work in the thread that its ractor is running,
// and where there are several ractors, in the one that has the VM's lock.
static struct recipe_value is_collecting(const struct ruby_recipe *ruby, uint64_t vm_heap,
                                         struct recipe_value context, struct recipe_value thread)
{
    struct recipe *recipe = ruby->recipe;
    struct recipe_label done = recipe_label(recipe), in_ractor = recipe_label(recipe);
    struct recipe_label former = recipe_on_fault(recipe, done);
    struct recipe_value result = recipe_variable(recipe, 0);
    struct recipe_value offset = recipe_argument(recipe, vm_heap);
    recipe_if(recipe, offset, RECIPE_EQUAL, 0, done);
    struct recipe_value heap = recipe_load_word(recipe, ruby->vm, offset);
    recipe_if(recipe, recipe_load(recipe, 1, heap, ruby->layout->heap_flags), RECIPE_HAS_NO_BIT,
              IS_COLLECTING, done);
    struct recipe_value ractor = recipe_load_word(recipe, thread, RUBY_THREAD_RACTOR);
    struct recipe_value owner =
        recipe_load_word(recipe, ruby->vm, RUBY_VM_MUTEX + ruby->mutex_size);
    recipe_if(recipe, owner, RECIPE_EQUAL, 0, in_ractor);
    recipe_if(recipe, owner, RECIPE_NOT_EQUAL, ractor, done);
    recipe_place(recipe, in_ractor);
    struct recipe_label runs = recipe_label(recipe);
    for (size_t i = 0; i < RACTOR_SLACK; i++)
        recipe_if(recipe, recipe_load_word(recipe, ractor, ruby->layout->ractor_context + i * WORD),
                  RECIPE_EQUAL, context, runs);
    recipe_goto(recipe, done);
    recipe_place(recipe, runs);
    recipe_set(recipe, result, 1);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
    return result;
}

// The variable's page may never have been touched.
static struct recipe_value has_zjit(struct recipe *recipe, uint64_t variable)
{
    struct recipe_label done = recipe_label(recipe), former = recipe_on_fault(recipe, done);
    struct recipe_value entry = recipe_variable(recipe, 0);
    recipe_set(recipe, entry, recipe_load_word(recipe, recipe_address(recipe, variable), 0));
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
    return entry;
}

struct recipe *ruby_make_recipe(const struct ruby_build *build, const struct ruby_layout *layout,
                                bool is_musl)
{
    struct recipe *recipe = recipe_new();
    struct recipe_label done = recipe_label(recipe);
    bool is_long = !is_musl && arch_of_task(false) == &arch_arm64;
    struct ruby_recipe ruby = {.recipe = recipe,
                               .layout = layout,
                               .mutex_size = is_long ? ARM64_GLIBC_MUTEX_SIZE : MUTEX_SIZE,
                               .symbols = build->symbols ? recipe_address(recipe, build->symbols)
                                                         : recipe_number(0)};
    struct recipe_value context =
        find_context(&ruby, recipe_thread_local(recipe, &build->context, is_musl, done),
                     MIN(build->context_words, MAX_CONTEXT_WORDS), done);
    struct recipe_value thread = recipe_load_word(recipe, context, RUBY_CONTEXT_THREAD);
    ruby.vm = recipe_load_word(recipe, thread, RUBY_THREAD_VM);
    recipe_emit(recipe, context);
    recipe_emit(recipe, recipe_load_word(recipe, context, RUBY_CONTEXT_STACK));
    recipe_emit(recipe, recipe_load_word(recipe, context, RUBY_CONTEXT_TAG));
    recipe_emit(recipe, build->zjit ? has_zjit(recipe, build->zjit) : recipe_number(0));
    recipe_emit(recipe, is_collecting(&ruby, build->vm_heap, context, thread));
    ruby_copy_frames(&ruby, context);
    recipe_place(recipe, done);
    return recipe;
}

struct ruby_thread ruby_read_thread(struct recipe_output *output)
{
    struct ruby_thread thread = {0};
    if (reader_left(&output->reader)) {
        thread.context = reader_u64(&output->reader);
        thread.stack = reader_u64(&output->reader);
        thread.tag = reader_u64(&output->reader);
        thread.has_zjit = reader_u64(&output->reader);
        thread.is_collecting = reader_u64(&output->reader);
    }
    return thread;
}
