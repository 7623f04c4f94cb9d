// Recognizes PHP. All that this takes is in its file, so the process may be gone already.
#include "runtime/php/frames.h"
#include "runtime/php/jit.h"
#include "runtime/recipe/thread_local.h"

// More than a recipe has steps for.
#define MAX_PHP_FRAMES 3000
// The places from which PHP calls its interpreter are fewer than this.
#define MAX_LOOP_CALLERS 8

enum symbol {
    VM_KIND,
    LOOP,
    GLOBALS,
    GLOBALS_OFFSET,
    SYMBOL_COUNT
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [VM_KIND] = "zend_vm_kind",
    [LOOP] = "execute_ex",
    [GLOBALS] = "executor_globals",
    [GLOBALS_OFFSET] = "executor_globals_offset", // in a thread-safe build
};

struct php {
    struct php_jit jit;
    struct recipe_plan plan;
    uint64_t loop_callers[MAX_LOOP_CALLERS];
    size_t loop_caller_count;
    bool is_thread_safe;
    uint32_t thread; // that was last seen in the loop, or 0
};

static struct recipe *make_recipe(const struct runtime_image *image, const struct php_build *build,
                                  const struct php_layout *layout)
{
    struct recipe *recipe = recipe_new();
    struct recipe_label done = recipe_label(recipe);
    const struct found_symbol *found = image->symbols;
    struct recipe_value globals;
    if (found[GLOBALS].address) {
        globals = recipe_address(recipe, found[GLOBALS].address);
    } else {
        struct recipe_value key = recipe_load(recipe, 4, recipe_address(recipe, build->key), 0);
        struct recipe_value offset =
            recipe_load_word(recipe, recipe_address(recipe, found[GLOBALS_OFFSET].address), 0);
        recipe_if(recipe, offset, RECIPE_EQUAL, 0, done);
        globals = recipe_add(
            recipe, recipe_thread_specific(recipe, key, image->lookup->is_musl, done), offset);
    }
    php_copy_frames(recipe, layout, globals);
    recipe_place(recipe, done);
    return recipe;
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    const struct found_symbol *found = image->symbols;
    if (!found[LOOP].address)
        return NULL;
    struct php *php = NEW(struct php);
    php->jit.interpreter = runtime_image_address(image, LOOP);
    php->jit.interpreter_end = php->jit.interpreter + found[LOOP].size;
    php->is_thread_safe = !found[GLOBALS].address;
    struct php_build build;
    memcpy(&build, image->lookup->facts, sizeof(build));
    const struct php_layout *layout = php_layout_of(build.version);
    if (layout && (found[GLOBALS].address || (found[GLOBALS_OFFSET].address && build.key))) {
        recipe_plan_start(&php->plan, make_recipe(image, &build, layout), sample, image, 0);
    } else {
        AUTO_FREE char *what =
            build.version ? xasprintf("a build of PHP %u.%u that profd does not know",
                                      (unsigned)build.version / 100, (unsigned)build.version % 100)
                          : xstrdup("a PHP that does not tell its version");
        runtime_say_unreadable(image, what, NULL);
    }
    return php;
}

static void detach(void *state)
{
    struct php *php = state;
    recipe_plan_stop(&php->plan);
    php_jit_free(&php->jit);
    free(php);
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    return php_jit_step(&((struct php *)state)->jit, sample, step);
}

static bool is_in_interpreter(const struct php *php, uint64_t address)
{
    return address >= php->jit.interpreter && address < php->jit.interpreter_end;
}

static bool is_loop_caller(const struct php *php, uint64_t address)
{
    for (size_t i = 0; i < php->loop_caller_count; i++) {
        if (php->loop_callers[i] == address)
            return true;
    }
    return false;
}

// Compiled code runs in the loop's frame, and may call a stub. Compilers move the cold parts of the
// loop away from its symbol, and those are known by their caller.
static bool is_loop(const void *state, const struct user_stack *stack, size_t position)
{
    const struct php *php = state;
    uint64_t address = stack->frames[position].address;
    uint64_t caller = position + 1 < stack->depth ? stack->frames[position + 1].address : 0;
    return is_in_interpreter(php, address) || is_loop_caller(php, caller) ||
           (php_jit_has(&php->jit, address) && !php_jit_has(&php->jit, caller));
}

static void learn_loop_callers(struct php *php, const struct user_stack *stack)
{
    for (size_t i = 1; i < stack->depth && php->loop_caller_count < MAX_LOOP_CALLERS; i++) {
        if (is_in_interpreter(php, stack->frames[i - 1].address) &&
            !is_loop_caller(php, stack->frames[i].address))
            php->loop_callers[php->loop_caller_count++] = stack->frames[i].address;
    }
}

// Unless the build is thread-safe, every thread brings the frames of the one that runs PHP.
static bool may_run_php(struct php *php, const struct runtime_sample *sample)
{
    const struct sample_record *record = sample->sample->record;
    for (size_t i = 0; i < sample->stack->depth && php->thread != record->tid; i++) {
        if (is_loop(php, sample->stack, i))
            php->thread = record->tid;
    }
    return php->is_thread_safe || record->tid == (php->thread ?: record->pid);
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct php *php = state;
    const struct user_stack *stack = sample->stack;
    struct interpreted_frame frames[MAX_PHP_FRAMES];
    struct recipe_output output = recipe_output_open(&php->plan, sample);
    if (!may_run_php(php, sample)) {
        output.is_whole = true;
        recipe_output_close(&output, edits, false);
        return;
    }
    size_t count = php_read_frames(&output, edits->table, frames, ARRAY_SIZE(frames));
    output.is_whole &= count < ARRAY_SIZE(frames);
    learn_loop_callers(php, stack);
    bool has_frames = splice_by_counting(&(struct splice){.stack = stack,
                                                          .frames = frames,
                                                          .count = count,
                                                          .is_whole = output.is_whole,
                                                          .is_loop = is_loop,
                                                          .context = php},
                                         edits);
    for (size_t i = 1; i < stack->depth; i++) {
        if (php_jit_has(&php->jit, stack->frames[i - 1].address) &&
            php_jit_has(&php->jit, stack->frames[i].address) && stack_edits_has_replaced(edits, i))
            stack_edits_remove(edits, i - 1);
    }
    recipe_output_close(&output, edits, !has_frames);
}

const struct runtime php_runtime = {
    .name = "PHP",
    .supported = "7.4 to 8.5",
    .symbols = symbols,
    .examine = php_examine,
    .reads_only_for_jit = true,
    .attach = attach,
    .detach = detach,
    .step = step,
    .rewrite = rewrite,
};
