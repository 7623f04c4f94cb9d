// Recognizes Ruby. All that this takes is in its file, so the process may be gone already.
#include "runtime/ruby/frames.h"
#include "runtime/ruby/thread.h"
#include "runtime/ruby/yjit.h"

// More than a recipe has steps for.
#define MAX_RUBY_FRAMES 3000
// From the stack pointer to what alloca() has given.
#define MAX_ALLOCA_PADDING 32

enum symbol {
    RUN,
    SYMBOL_COUNT
};

static const char *const symbols[SYMBOL_COUNT + 1] = {[RUN] = "ruby_run_node"};

struct ruby {
    struct ruby_interpreter interpreter;
    struct recipe_plan plan;
    bool has_stack_in_frame;
    struct ruby_thread thread; // of the walk in hand
};

static struct code_piece in_process(struct code_piece linked, uint64_t bias)
{
    return (struct code_piece){linked.start + bias, linked.end + bias};
}

static void say_unreadable(const struct runtime_image *image, const struct ruby_build *build)
{
    const char *kind = build->is_preview                ? "a preview of "
                       : ruby_layout_of(build->version) ? "an unusual build of "
                                                        : "";
    AUTO_FREE char *what = build->version
                               ? xasprintf("%sRuby %u.%u", kind, (unsigned)(build->version / 100),
                                           (unsigned)(build->version % 100))
                               : xstrdup("a Ruby that does not tell its version");
    runtime_say_unreadable(image, what, NULL);
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct ruby_build build;
    memcpy(&build, image->lookup->facts, sizeof(build));
    struct ruby *ruby = NEW(struct ruby);
    ruby->interpreter = (struct ruby_interpreter){.file = image->mapping->object,
                                                  .loop = in_process(build.loop, image->bias),
                                                  .core = in_process(build.core, image->bias)};
    ruby->has_stack_in_frame = build.version <= RUBY_3_2;
    const struct ruby_layout *layout = ruby_layout_of(build.version);
    if (layout && !build.is_preview && build.context.model && build.loop.start)
        recipe_plan_start(&ruby->plan, ruby_make_recipe(&build, layout, image->lookup->is_musl),
                          sample, image, image->symbols[RUN].address);
    else
        say_unreadable(image, &build);
    return ruby;
}

static void detach(void *state)
{
    struct ruby *ruby = state;
    recipe_plan_stop(&ruby->plan);
    free(ruby);
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct ruby *ruby = state;
    const struct unwind_frame *frame = step->frame;
    if (!sample->stack->depth) {
        struct recipe_output output = recipe_output_open(&ruby->plan, sample);
        ruby->thread = ruby_read_thread(&output);
        recipe_output_close(&output, NULL, false);
    }
    if (mapping_is_generated(frame->mapping))
        return !ruby->thread.has_zjit &&
               yjit_step(&ruby->interpreter, ruby->thread.context, sample->input, step);
    // Up to 3.2, the function that starts a thread has the interpreter's stack in its frame. The C
    // library's frames beyond that megabyte are out of reach.
    step->is_root = ruby->thread.stack - frame->sp <= MAX_ALLOCA_PADDING &&
                    frame->mapping->object == ruby->interpreter.file && ruby->has_stack_in_frame;
    return step->is_root;
}

static bool is_loop(const void *state, const struct user_stack *stack, size_t position)
{
    const struct ruby *ruby = state;
    return code_piece_has(ruby->interpreter.loop, stack->frames[position].address);
}

// The interpreter's core and compiled code only run the frames that have taken the loop's place.
// The innermost loop has none while it starts or ends.
static void remove_runners(const struct ruby *ruby, const struct user_stack *stack,
                           struct stack_edits *edits)
{
    bool is_named = false, follows_runner = false;
    for (size_t i = stack->depth; i--;) {
        const struct unwind_frame *frame = &stack->frames[i];
        if (is_loop(ruby, stack, i)) {
            bool has_frames = stack_edits_has_replaced(edits, i);
            if (is_named && !has_frames)
                stack_edits_remove(edits, i);
            follows_runner = is_named |= has_frames;
            continue;
        }
        follows_runner = is_named && (mapping_is_generated(frame->mapping)
                                          ? follows_runner || frame->stepper == ruby
                                          : code_piece_has(ruby->interpreter.core, frame->address));
        if (follows_runner)
            stack_edits_remove(edits, i);
    }
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct ruby *ruby = state;
    const struct user_stack *stack = sample->stack;
    struct interpreted_frame frames[MAX_RUBY_FRAMES];
    struct splice splice = {.stack = stack, .frames = frames, .is_loop = is_loop, .context = ruby};
    struct recipe_output output = recipe_output_open(&ruby->plan, sample);
    struct ruby_thread thread = ruby_read_thread(&output);
    splice.count =
        ruby_read_frames(&output, thread.is_collecting, edits->table, frames, ARRAY_SIZE(frames));
    splice.is_whole = output.is_whole;
    // On the way to another fiber, a thread takes its frames before its native stack.
    if (stack->ending == STACK_WHOLE && splice_find_holder(stack, thread.tag) == stack->depth)
        splice.count = 0;
    bool has_frames = splice_by_counting(&splice, edits);
    remove_runners(ruby, stack, edits);
    // A VM that is being made or freed has no frames to lose.
    output.is_whole |= has_frames && !splice.count;
    recipe_output_close(&output, edits, !has_frames);
}

const struct runtime ruby_runtime = {
    .name = "Ruby",
    .supported = "3.1 to 4.0",
    .symbols = symbols,
    .examine = ruby_examine,
    .reads_only_for_jit = true,
    .attach = attach,
    .detach = detach,
    .step = step,
    .rewrite = rewrite,
};
