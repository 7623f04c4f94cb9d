// Erlang and Elixir. A scheduler's thread enters the JIT's code once and for all. That keeps its
// frames on the stack of an Erlang process, and calls C on the thread's. So the thread has one
// frame of the JIT, and the Erlang frames take its place.
#include "runtime/beam/frames.h"
#include "runtime/recipe/thread_local.h"

// The VM's registers and their alignment end within this many bytes past BEAM_REGISTERS_SIZE.
#define MAX_REGISTERS_REST 768

enum symbol {
    DRIVER_API,
    CODE_INDEX,
    ATOMS,
    NORMAL_EXIT,
    PURGER,
    SCHEDULE,
    DIRTY_MAIN,
    SYMBOL_COUNT
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [DRIVER_API] = "driver_system_info", // is exported by any build
    [CODE_INDEX] = "the_active_code_index",   [ATOMS] = "erts_atom_table",
    [NORMAL_EXIT] = "beam_normal_exit",       [SCHEDULE] = "erts_schedule",
    [DIRTY_MAIN] = "erts_dirty_process_main", [PURGER] = "erts_code_purger",
};

// What `step` leaves in a frame: the JIT's registers, or 0.
enum note {
    NOTE_PROCESS,
    NOTE_FP
};

struct span {
    uint64_t start, size;
};

struct beam {
    struct recipe_plan plan;
    enum beam_convention convention;
    uint64_t main_returns_to;
    struct span schedule, dirty_main;
    // For the sample in hand, if its own copy of the stack does not reach there.
    struct stack_memory thread_top;
    uint8_t thread_top_bytes[BEAM_THREAD_TOP_SIZE];
};

// Returns why a known release cannot be read, or NULL.
static const char *find_obstacle(const struct runtime_image *image, const struct beam_build *build)
{
    if (!build->has_jit)
        return " without its JIT";
    if (!image->symbols[ATOMS].address)
        return " without its symbol table";
    // The JIT's code differs between releases, and the others are untested there.
    if (build->convention != BEAM_IN_RSP && build->release != 25 && build->release != 27)
        return build->convention == BEAM_IN_X20 ? " for arm64" : " for musl";
    bool is_known = !build->is_instrumented && build->fits_layout && build->ranges &&
                    build->scheduler_key && build->main_returns_to;
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        is_known &= image->symbols[i].address != 0;
    return is_known ? NULL : " in a build that profd does not know";
}

static struct recipe *make_recipe(const struct runtime_image *image, const struct beam_build *build,
                                  const struct beam_layout *layout)
{
    struct recipe *recipe = recipe_new();
    struct recipe_label done = recipe_label(recipe);
    const struct found_symbol *found = image->symbols;
    struct recipe_value key =
        recipe_load(recipe, 4, recipe_address(recipe, build->scheduler_key), 0);
    struct recipe_value scheduler =
        recipe_thread_specific(recipe, key, image->lookup->is_musl, done);
    struct beam_globals globals;
    globals.ranges = recipe_address(recipe, build->ranges);
    globals.code_index = recipe_address(recipe, found[CODE_INDEX].address);
    globals.atoms = recipe_address(recipe, found[ATOMS].address);
    globals.normal_exit = recipe_address(recipe, found[NORMAL_EXIT].address);
    globals.purger = recipe_address(recipe, found[PURGER].address);
    beam_copy_frames(recipe, layout, &globals, scheduler);
    recipe_place(recipe, done);
    return recipe;
}

static struct span span_of(const struct runtime_image *image, enum symbol symbol)
{
    return (struct span){runtime_image_address(image, symbol), image->symbols[symbol].size};
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    struct beam_build build;
    memcpy(&build, image->lookup->facts, sizeof(build));
    struct beam_layout layout;
    bool has_layout = beam_find_layout(build.release, build.convention, &layout);
    const char *obstacle = has_layout ? find_obstacle(image, &build) : "";
    if (obstacle) {
        AUTO_FREE char *what = build.release
                                   ? xasprintf("Erlang/OTP %u%s", (unsigned)build.release, obstacle)
                                   : xstrdup("an Erlang that does not tell its version");
        runtime_say_unreadable(image, what,
                               build.has_jit ? "erl +JPperf true names its functions" : NULL);
        return NULL;
    }
    struct beam *beam = NEW(struct beam);
    beam->convention = layout.convention;
    beam->main_returns_to = build.main_returns_to + image->bias;
    beam->schedule = span_of(image, SCHEDULE);
    beam->dirty_main = span_of(image, DIRTY_MAIN);
    recipe_plan_start(&beam->plan, make_recipe(image, &build, &layout), sample, image, 0);
    return beam;
}

static void detach(void *state)
{
    struct beam *beam = state;
    recipe_plan_stop(&beam->plan);
    free(beam);
}

// The JIT aligns the stack and saves no register, as it never returns. But process_main() has left
// its caller's frame pointer, if there is one, next to the return address.
static bool leave_jit(const struct beam *beam, const struct stack_memory *memory, uint64_t from,
                      struct frame_state *state)
{
    const struct arch *arch = state->arch;
    uint64_t word, fp, found = 0;
    // On arm64 the frame of process_main() has left an older copy further down.
    for (uint64_t slot = from; slot - from < MAX_REGISTERS_REST; slot += sizeof(word)) {
        if ((found && !arch->has_link_register) ||
            stack_memory_read(memory, slot, sizeof(word), &word) != STACK_WHOLE)
            break;
        if ((word & arch->address_mask) == beam->main_returns_to)
            found = slot;
    }
    if (!found)
        return false;
    bool has_fp = stack_memory_read(memory, found - sizeof(fp), sizeof(fp), &fp) == STACK_WHOLE &&
                  fp - found < BEAM_THREAD_TOP_SIZE;
    state->memory = memory;
    state->registers.pc = beam->main_returns_to;
    state->registers.values[arch->sp] = found + sizeof(word);
    state->registers.values[arch->fp] = has_fp ? fp : 0;
    state->registers.known = 1ULL << arch->sp | (uint64_t)has_fp << arch->fp;
    return true;
}

// Whether the JIT's frame is the one for which the recipe has copied the top of the thread's stack.
static bool has_thread_top(const struct beam_head *head, const struct unwind_frame *frame)
{
    if (head->place == BEAM_IN_ERLANG)
        return frame->sp == head->top;
    return head->thread_top_address - BEAM_REGISTERS_SIZE - frame->sp < MAX_REGISTERS_REST;
}

static bool leave_by_thread_top(struct beam *beam, struct beam_head *head, struct unwind_step *step)
{
    static const __u64 none_missing = 0;
    size_t size = MIN(reader_left(&head->thread_top), sizeof(beam->thread_top_bytes));
    memset(beam->thread_top_bytes, 0, sizeof(beam->thread_top_bytes));
    reader_copy(&head->thread_top, beam->thread_top_bytes, size);
    beam->thread_top = (struct stack_memory){
        .parts = {{head->thread_top_address, sizeof(beam->thread_top_bytes) / STACK_CHUNK_SIZE}},
        .chunks = beam->thread_top_bytes,
        .missing_chunks = &none_missing};
    step->frame->sp = head->thread_top_address - BEAM_REGISTERS_SIZE;
    return leave_jit(beam, &beam->thread_top, head->thread_top_address, step->state);
}

static bool is_in(struct span span, const struct unwind_frame *frame)
{
    return frame->address - span.start < span.size;
}

// The scheduler has a process in hand for a while before and after it runs.
static bool calls_scheduler(const struct beam *beam, const struct user_stack *stack,
                            const struct unwind_frame *frame)
{
    return frame != stack->frames && is_in(beam->schedule, frame - 1);
}

// Where Erlang frames are missing, the scheduler's must not seem to have called the rest.
static enum stack_ending ending_of(const struct recipe_output *output)
{
    if (output->is_whole || output->ending == RECIPE_FINISHED)
        return STACK_WHOLE;
    bool is_too_deep = output->ending == RECIPE_FULL || output->ending == RECIPE_OUT_OF_STEPS;
    return is_too_deep ? STACK_TOO_DEEP : STACK_UNREADABLE;
}

// NULL if the recipe has finished.
static const char *why_cut(const struct recipe_output *output)
{
    enum stack_ending ending = ending_of(output);
    return ending == STACK_WHOLE ? NULL
           : ending == STACK_TOO_DEEP
               ? "the Erlang process's stack is deeper than one sample can copy"
               : "the Erlang process's stack was being moved, or a module's tables were not in "
                 "memory";
}

static bool step(void *state, const struct runtime_sample *sample, struct unwind_step *step)
{
    struct beam *beam = state;
    struct unwind_frame *frame = step->frame;
    if (!mapping_is_generated(frame->mapping))
        return false;
    const struct registers *registers = &step->state->registers;
    frame->notes[NOTE_PROCESS] = frame->notes[NOTE_FP] = 0;
    registers_get(registers, BEAM_PROCESS_REGISTER, &frame->notes[NOTE_PROCESS]);
    registers_get(registers, BEAM_TOP_REGISTER, &frame->notes[NOTE_FP]);

    struct recipe_output output = recipe_output_open(&beam->plan, sample);
    struct beam_head head;
    bool has_process = beam_read_head(&output, beam->convention, &head);
    bool is_taken =
        has_process && has_thread_top(&head, frame)
            ? leave_by_thread_top(beam, &head, step)
            : leave_jit(beam, step->state->memory, frame->sp + BEAM_REGISTERS_SIZE, step->state);
    if (is_taken && has_process && !calls_scheduler(beam, sample->stack, frame)) {
        step->ending = ending_of(&output);
    } else if (!is_taken && !output.is_own && step->was_interrupted) {
        // The rules that suit other generated code could lead to a stale return address.
        step->ending = STACK_NO_RULE;
        is_taken = true;
    }
    recipe_output_close(&output, NULL, false);
    return is_taken;
}

// Whether what the recipe took for the process and its stack is borne out by the JIT's registers.
static bool agrees(const struct beam_head *head, const struct unwind_frame *frame)
{
    uint64_t process = frame->notes[NOTE_PROCESS];
    if (head->place >= BEAM_IN_DIRTY_CALL || (process && process != head->process))
        return false;
    return head->place != BEAM_IN_QUICK_CALL || head->top == frame->notes[NOTE_FP];
}

// Returns whether the frames are there, or none belong there.
static bool add_frames(const struct beam *beam, struct recipe_output *output,
                       const struct user_stack *stack, size_t position, struct stack_edits *edits)
{
    const struct unwind_frame *frame = &stack->frames[position];
    struct beam_head head;
    if (calls_scheduler(beam, stack, frame)) {
        output->is_whole = true;
        return true;
    }
    if (!beam_read_head(output, beam->convention, &head))
        return output->is_whole;
    bool is_jit = frame->stepper == beam;
    if (is_jit ? !agrees(&head, frame) : head.place != BEAM_IN_DIRTY_CALL)
        return false;
    head.fp = is_jit ? frame->notes[NOTE_FP] : 0;
    return beam_read_frames(output, &head, edits, position);
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct beam *beam = state;
    const struct user_stack *stack = sample->stack;
    size_t position = 0;
    while (position < stack->depth && stack->frames[position].stepper != beam &&
           !is_in(beam->dirty_main, &stack->frames[position]))
        position++;
    struct recipe_output output = recipe_output_open(&beam->plan, sample);
    bool has_frames = position == stack->depth || add_frames(beam, &output, stack, position, edits);
    if (has_frames && position < stack->depth && stack->frames[position].stepper == beam)
        stack_edits_remove(edits, position);
    // No `step` has ended the stack on a dirty scheduler, or for callers that are in doubt.
    bool is_cut = output.is_own && !output.is_whole;
    for (size_t i = position; is_cut && has_frames && i < stack->depth; i++)
        stack_edits_remove(edits, i);
    if (position < stack->depth && !edits->why_cut)
        edits->why_cut = why_cut(&output);
    recipe_output_close(&output, edits, !has_frames);
}

const struct runtime beam_runtime = {
    .name = "Erlang",
    .supported = "OTP 25 to 29, also for Elixir; on arm64 or musl, 25 and 27",
    .symbols = symbols,
    .examine = beam_examine,
    .reads_only_for_jit = true,
    .attach = attach,
    .detach = detach,
    .step = step,
    .rewrite = rewrite,
};
