// Recognizes Perl. All that this takes is in its file, so the process may be gone already.
#include "object/relocations.h"
#include "runtime/perl/loops.h"
#include "runtime/recipe/thread_local.h"

enum symbol {
    PARSE = PERL_FUNCTION_COUNT,
    VERSION,
    OPTIONS,
    THREAD_KEY,  // with threads: leads to the thread's interpreter
    INTERPRETER, // the only one, without threads
    // The rest are in the interpreter, unless the build can have only one.
    SAVES,
    SAVE_COUNT,
    CURRENT_STATEMENT,
    CURRENT_STACK,
    CURRENT_TRAP,
    SYMBOL_COUNT,
};

static const char *const symbols[SYMBOL_COUNT + 1] = {
    [PERL_LOOP] = "Perl_runops_standard",
    [PERL_DEBUGGING_LOOP] = "Perl_runops_debug",
    [PERL_RUN] = "perl_run",
    [PERL_CALL] = "Perl_call_sv",
    [PERL_EVAL] = "Perl_eval_sv",
    [PERL_LEAVE_SCOPE] = "Perl_leave_scope",
    [PARSE] = "perl_parse",
    [VERSION] = "PL_version",
    [OPTIONS] = "PL_bincompat_options",
    [THREAD_KEY] = "PL_thr_key",
    [INTERPRETER] = "PL_curinterp",
    [SAVES] = "PL_savestack",
    [SAVE_COUNT] = "PL_savestack_ix",
    [CURRENT_STATEMENT] = "PL_curcop",
    [CURRENT_STACK] = "PL_curstackinfo",
    [CURRENT_TRAP] = "PL_top_env",
};

// A program that uses a variable of libperl gets a copy, and the library's own is then dead. These
// are the linked addresses of the pointers through which the library reaches them, or 0.
struct pointers {
    uint64_t to[SYMBOL_COUNT];
};
_Static_assert(sizeof(struct pointers) <= MAX_RUNTIME_FACTS, "it is kept as a file's facts");

struct perl {
    struct perl_code code;
    struct recipe_plan plan;
    bool has_threads;
};

static void examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct pointers pointers = {0};
    GElf_Shdr header;
    if (!elf_file_find_section(file, ".rela.dyn", &header))
        return;
    struct elf_relocations table = elf_relocations_in(file, &header);
    uint32_t type = file->header.e_machine == EM_X86_64 ? R_X86_64_GLOB_DAT : R_AARCH64_GLOB_DAT;
    for (size_t i = 0; i < table.count; i++) {
        struct elf_relocation relocation = elf_relocations_get(&table, i);
        if (relocation.type != type)
            continue;
        uint64_t address = elf_symbols_get(&table.symbols, relocation.symbol).st_value;
        for (size_t symbol = THREAD_KEY; address && symbol < SYMBOL_COUNT; symbol++) {
            if (address == lookup->symbols[symbol].address)
                pointers.to[symbol] = relocation.place;
        }
    }
    memcpy(lookup->facts, &pointers, sizeof(pointers));
}

static struct recipe_value load_variable(struct recipe *recipe, const struct runtime_image *image,
                                         enum symbol symbol, size_t size)
{
    struct pointers pointers;
    memcpy(&pointers, image->lookup->facts, sizeof(pointers));
    struct recipe_value address =
        recipe_address(recipe, pointers.to[symbol] ?: image->symbols[symbol].address);
    return recipe_load(recipe, size,
                       pointers.to[symbol] ? recipe_load_word(recipe, address, 0) : address, 0);
}

static struct recipe *make_recipe(const struct runtime_image *image,
                                  const struct perl_layout *layout, bool has_threads)
{
    struct recipe *recipe = recipe_new();
    struct recipe_label done = recipe_label(recipe);
    const size_t word = sizeof(uint64_t);
    struct perl_state state;
    if (image->symbols[CURRENT_STACK].address) {
        state.saves = load_variable(recipe, image, SAVES, word);
        state.save_count = load_variable(recipe, image, SAVE_COUNT, 4);
        state.statement = load_variable(recipe, image, CURRENT_STATEMENT, word);
        state.stack = load_variable(recipe, image, CURRENT_STACK, word);
        state.trap = load_variable(recipe, image, CURRENT_TRAP, word);
    } else {
        struct recipe_value interpreter =
            has_threads
                ? recipe_thread_specific(recipe, load_variable(recipe, image, THREAD_KEY, 4),
                                         image->lookup->is_musl, done)
                : load_variable(recipe, image, INTERPRETER, word);
        recipe_if(recipe, interpreter, RECIPE_EQUAL, 0, done);
        state.saves = recipe_load_word(recipe, interpreter, INTERPRETER_SAVES);
        state.save_count = recipe_load(recipe, 4, interpreter, INTERPRETER_SAVE_COUNT);
        state.statement = recipe_load_word(recipe, interpreter, layout->statement);
        state.stack = recipe_load_word(recipe, interpreter, layout->stack);
        state.trap = recipe_load_word(recipe, interpreter, layout->trap);
    }
    perl_copy_frames(recipe, layout, has_threads, &state);
    recipe_place(recipe, done);
    return recipe;
}

static bool has_option(const struct runtime_image *image, const char *option)
{
    const struct found_symbol *options = &image->symbols[OPTIONS];
    return memmem(options->bytes, options->byte_count, option, strlen(option));
}

static void *attach(const struct runtime_sample *sample, const struct runtime_image *image)
{
    const struct found_symbol *found = image->symbols;
    struct perl *perl = NEW(struct perl);
    for (size_t i = 0; i < PERL_FUNCTION_COUNT; i++) {
        perl->code.functions[i].start = runtime_image_address(image, i);
        perl->code.functions[i].size = found[i].size;
    }
    perl->has_threads = found[THREAD_KEY].address;
    unsigned minor = found[VERSION].byte_count ? found[VERSION].bytes[0] : 0;
    bool has_long_floats =
        has_option(image, "USE_LONG_DOUBLE") || has_option(image, "USE_QUADMATH");
    struct perl_layout layout;
    if (perl_layout_find(minor, has_long_floats, &layout)) {
        recipe_plan_start(&perl->plan, make_recipe(image, &layout, perl->has_threads), sample,
                          image, found[PARSE].address);
    } else {
        AUTO_FREE char *what = minor ? xasprintf("Perl 5.%u", minor)
                                     : xstrdup("a Perl that does not tell its version");
        runtime_say_unreadable(image, what, NULL);
    }
    return perl;
}

static void detach(void *state)
{
    struct perl *perl = state;
    recipe_plan_stop(&perl->plan);
    free(perl);
}

static void rewrite(void *state, const struct runtime_sample *sample, struct stack_edits *edits)
{
    struct perl *perl = state;
    const struct user_stack *stack = sample->stack;
    struct recipe_output output = recipe_output_open(&perl->plan, sample);
    bool lacks_frames = false;
    // Without threads, every thread of a host brings the frames of the one that runs Perl.
    if (perl_has_loop(&perl->code, stack) || (perl->has_threads && stack->ending != STACK_WHOLE)) {
        struct perl_frames frames;
        perl_read_frames(&output, edits->table, &frames);
        output.is_whole = frames.is_whole;
        lacks_frames = !perl_place_frames(&perl->code, stack, &frames, edits);
    } else {
        // The interpreter may be half built or half freed, and this stack lacks nothing.
        output.is_whole = true;
    }
    recipe_output_close(&output, edits, lacks_frames);
}

const struct runtime perl_runtime = {
    .name = "Perl",
    .supported = "5.32 to 5.44",
    .symbols = symbols,
    .examine = examine,
    .reads_only_for_jit = true,
    .attach = attach,
    .detach = detach,
    .rewrite = rewrite,
};
