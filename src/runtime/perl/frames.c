#include "runtime/perl/frames.h"

#define MAX_NAME 256
#define MAX_PATH 1024
// A key is copied with its NUL and its flags.
#define KEY_TAIL 2
// The latest words that Perl has saved: those of a few hundred calls.
#define MAX_SAVES 2048
// No more of it is ever unwound.
#define MAX_C_STACK (MAX_STACK_CHUNKS * STACK_CHUNK_SIZE)

// A frame's first word has these in the low half, and its line in the high one. A section with its
// file follows, and for a sub one with its names. The main program's frame is the last, and is
// followed by the saved ops.
enum frame_kind {
    FRAME_HIDDEN, // a sub that is being entered or left
    FRAME_SUB,
    FRAME_BLOCK,
    FRAME_EVAL,
    FRAME_REQUIRE,
    FRAME_MAIN,
    FRAME_KIND_MASK = 7,
    FRAME_ENDS_GROUP = 8,
};
#define LINE_SHIFT 32

static const char *const kind_names[FRAME_KIND_MASK + 1] = {
    [FRAME_BLOCK] = "(block)",
    [FRAME_EVAL] = "(eval)",
    [FRAME_REQUIRE] = "(require)",
    [FRAME_MAIN] = "(main)",
};

// The recipe's variables.
struct walk {
    struct recipe *recipe;
    const struct perl_layout *layout;
    bool has_threads;
    struct recipe_value stack, contexts, context, top_call;
    struct recipe_value statement; // that the frame in hand is at, or 0 if that is not known
    struct recipe_value caller, word, file, sub;
    struct recipe_value is_innermost, is_first_sub; // of all, and of its stack
    struct recipe_value has_calls_from_c;
    struct recipe_label emit, next;
};

// A shift goes by six bits of a context's type, and two of those are flags.
#define BIT(kind) (0x0001000100010001ULL << CONTEXT_KIND_##kind)

static void set_if(struct recipe *recipe, struct recipe_value variable, uint64_t number,
                   struct recipe_value left, enum recipe_operation unless,
                   struct recipe_value right)
{
    struct recipe_label done = recipe_label(recipe);
    recipe_if(recipe, left, unless, right, done);
    recipe_set(recipe, variable, number);
    recipe_place(recipe, done);
}

// NULL gives an empty one.
static void copy_key(struct recipe *recipe, struct recipe_value key)
{
    struct recipe_label copy = recipe_label(recipe);
    struct recipe_value size = recipe_variable(recipe, 0);
    recipe_if(recipe, key, RECIPE_EQUAL, 0, copy);
    recipe_set(recipe, size, recipe_add(recipe, recipe_load(recipe, 4, key, KEY_LENGTH), KEY_TAIL));
    recipe_place(recipe, copy);
    recipe_emit_bytes(recipe, recipe_add(recipe, key, KEY_BYTES), size, MAX_NAME + KEY_TAIL);
}

// Gives 0 for a package that has been deleted.
static struct recipe_value name_of_package(const struct walk *walk, struct recipe_value package)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value name = recipe_variable(recipe, 0), extras;
    recipe_if(recipe, package, RECIPE_EQUAL, 0, done);
    recipe_if(recipe, recipe_load(recipe, 4, package, VALUE_FLAGS), RECIPE_HAS_NO_BIT,
              HASH_HAS_EXTRAS, done);
    struct recipe_value body = recipe_load_word(recipe, package, VALUE_BODY);
    if (walk->layout->hash_extras) {
        extras = recipe_add(recipe, body, walk->layout->hash_extras);
    } else {
        struct recipe_value buckets =
            recipe_add(recipe, recipe_load_word(recipe, body, HASH_LAST_BUCKET), 1);
        extras = recipe_add(recipe, recipe_load_word(recipe, package, VALUE_ARRAY),
                            recipe_multiply(recipe, buckets, sizeof(uint64_t)));
    }
    recipe_set(recipe, name, recipe_load_word(recipe, extras, EXTRAS_NAME));
    recipe_if(recipe, recipe_load(recipe, 4, extras, EXTRAS_NAME_COUNT), RECIPE_EQUAL, 0, done);
    recipe_set(recipe, name, recipe_load_word(recipe, name, 0));
    recipe_place(recipe, done);
    return name;
}

static void copy_names(const struct walk *walk)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_label found = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label glob = recipe_label(recipe);
    recipe_begin_section(recipe, walk->sub);
    struct recipe_value body = recipe_load_word(recipe, walk->sub, VALUE_BODY);
    struct recipe_value flags = recipe_load(recipe, 4, body, SUB_FLAGS);
    struct recipe_value name = recipe_load_word(recipe, body, SUB_NAME);
    struct recipe_value package = recipe_load_word(recipe, body, SUB_PACKAGE);
    recipe_if(recipe, flags, RECIPE_HAS_ANY_BIT, SUB_HAS_KEY, found);
    recipe_if(recipe, name, RECIPE_EQUAL, 0, found);
    recipe_if(recipe, recipe_load(recipe, 1, name, VALUE_FLAGS), RECIPE_EQUAL, VALUE_TYPE_GLOB,
              glob);
    recipe_set(recipe, name, 0);
    recipe_goto(recipe, found);
    recipe_place(recipe, glob);
    body = recipe_load_word(recipe, name, VALUE_BODY);
    recipe_set(recipe, name, recipe_load_word(recipe, body, GLOB_NAME));
    recipe_set(recipe, package, recipe_load_word(recipe, body, walk->layout->glob_package));
    recipe_place(recipe, found);
    copy_key(recipe, name);
    recipe_if(recipe, flags, RECIPE_HAS_ANY_BIT, SUB_IS_LEXICAL, done);
    copy_key(recipe, name_of_package(walk, package));
    recipe_place(recipe, done);
    recipe_end_section(recipe);
}

// Sets the line and the file.
static void find_place(const struct walk *walk)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_label trusted = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value statement = walk->statement;
    recipe_if(recipe, statement, RECIPE_EQUAL, 0, done);
    // The compiler has one statement, without a handler, for whichever file it is at.
    recipe_if(recipe, walk->is_innermost, RECIPE_NOT_EQUAL, 0, trusted);
    recipe_if(recipe, recipe_load_word(recipe, statement, OP_HANDLER), RECIPE_EQUAL, 0, done);
    recipe_place(recipe, trusted);
    struct recipe_value line = recipe_load(recipe, 4, statement, STATEMENT_LINE);
    recipe_set(recipe, walk->word,
               recipe_add(recipe, walk->word, recipe_shift_left(recipe, line, LINE_SHIFT)));
    struct recipe_value file = recipe_load_word(recipe, statement, STATEMENT_FILE);
    if (!walk->has_threads) {
        recipe_if(recipe, file, RECIPE_EQUAL, 0, done);
        struct recipe_value body = recipe_load_word(recipe, file, VALUE_BODY);
        file =
            recipe_add(recipe, recipe_load_word(recipe, body, GLOB_NAME), KEY_BYTES + strlen("_<"));
    }
    recipe_set(recipe, walk->file, file);
    recipe_place(recipe, done);
}

static void emit_frame(const struct walk *walk)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_label no_file = recipe_label(recipe), done = recipe_label(recipe);
    find_place(walk);
    recipe_emit(recipe, walk->word);
    recipe_begin_section(recipe, walk->file);
    recipe_if(recipe, walk->file, RECIPE_EQUAL, 0, no_file);
    recipe_emit_text(recipe, walk->file, MAX_PATH);
    recipe_place(recipe, no_file);
    recipe_end_section(recipe);
    recipe_if(recipe, recipe_and(recipe, walk->word, FRAME_KIND_MASK), RECIPE_NOT_EQUAL, FRAME_SUB,
              done);
    copy_names(walk);
    recipe_place(recipe, done);
    recipe_set(recipe, walk->statement, walk->caller);
    recipe_set(recipe, walk->is_innermost, 0);
}

// The ops of one sub lie in slabs that all point to the first.
static struct recipe_value owner_of(const struct walk *walk, struct recipe_value op)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_value distance =
        recipe_multiply(recipe, recipe_load(recipe, 2, op, OP_SLAB_DISTANCE), sizeof(uint64_t));
    return recipe_load_word(recipe, recipe_subtract(recipe, op, distance),
                            SLOT_OF_OP + walk->layout->slab_head);
}

// The current statement is still another sub's just after a call or `goto`, and while `die`
// unwinds.
static void check_statement(const struct walk *walk, struct recipe_value body)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_label foreign = recipe_label(recipe), done = recipe_label(recipe);
    recipe_if(recipe, walk->is_first_sub, RECIPE_EQUAL, 0, done);
    recipe_set(recipe, walk->is_first_sub, 0);
    struct recipe_label former = recipe_on_fault(recipe, foreign);
    struct recipe_value owner = owner_of(walk, recipe_load_word(recipe, body, SUB_ROOT));
    recipe_if(recipe, owner_of(walk, walk->statement), RECIPE_NOT_EQUAL, owner, foreign);
    recipe_on_fault(recipe, former);
    recipe_goto(recipe, done);
    recipe_place(recipe, foreign);
    recipe_set(recipe, walk->statement, 0);
    recipe_place(recipe, done);
}

static void describe_sub(const struct walk *walk, struct recipe_label hidden)
{
    struct recipe *recipe = walk->recipe;
    recipe_set(recipe, walk->sub, recipe_load_word(recipe, walk->context, CONTEXT_SUB));
    // For a few instructions it is whatever an earlier context has left there.
    struct recipe_label former = recipe_on_fault(recipe, hidden);
    struct recipe_value type = recipe_load(recipe, 1, walk->sub, VALUE_FLAGS);
    recipe_on_fault(recipe, former);
    recipe_if(recipe, recipe_subtract(recipe, type, VALUE_TYPE_SUB), RECIPE_ABOVE,
              VALUE_TYPE_FORMAT - VALUE_TYPE_SUB, hidden);
    struct recipe_value body = recipe_load_word(recipe, walk->sub, VALUE_BODY);
    // Only `sort` gives a context to XS code.
    recipe_if(recipe, recipe_load(recipe, 4, body, SUB_FLAGS), RECIPE_HAS_ANY_BIT, SUB_IS_NATIVE,
              walk->next);
    recipe_set(recipe, walk->word, FRAME_SUB);
    recipe_set(recipe, walk->file, recipe_load_word(recipe, body, SUB_FILE));
    check_statement(walk, body);
}

// A call has no op to return to if it came from C, but also if it is the last op of a block.
static void mark_end_of_group(const struct walk *walk)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_label ends = recipe_label(recipe);
    recipe_if(recipe, recipe_load_word(recipe, walk->context, CONTEXT_RETURN), RECIPE_NOT_EQUAL, 0,
              walk->emit);
    recipe_if(recipe, walk->context, RECIPE_EQUAL, walk->contexts, ends);
    struct recipe_value outer = recipe_load(recipe, 1, walk->context, CONTEXT_TYPE - CONTEXT_SIZE);
    recipe_if(recipe, recipe_shift_left(recipe, 1, outer), RECIPE_HAS_ANY_BIT,
              BIT(SORT) | BIT(DEFER), walk->emit);
    recipe_if(recipe, recipe_and(recipe, outer, CONTEXT_KIND_MASK | CONTEXT_IS_BLOCK), RECIPE_EQUAL,
              CONTEXT_KIND_SUB | CONTEXT_IS_BLOCK, walk->emit);
    recipe_place(recipe, ends);
    recipe_set(recipe, walk->word, recipe_add(recipe, walk->word, FRAME_ENDS_GROUP));
    recipe_set(recipe, walk->has_calls_from_c, 1);
}

// Goes on to `emit` or to `next`.
static void describe_context(struct walk *walk, struct recipe_value one)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_label block = recipe_label(recipe), unfilled = recipe_label(recipe);
    struct recipe_label eval = recipe_label(recipe), call = recipe_label(recipe);
    struct recipe_label sort = recipe_label(recipe);
    struct recipe_value type = recipe_load(recipe, 1, walk->context, CONTEXT_TYPE);
    struct recipe_value bit = recipe_shift_left(recipe, one, type);
    recipe_if(recipe, bit, RECIPE_HAS_NO_BIT,
              BIT(SORT) | BIT(DEFER) | BIT(SUB) | BIT(FORMAT) | BIT(EVAL), walk->next);
    recipe_set(recipe, walk->caller, recipe_load_word(recipe, walk->context, CONTEXT_CALLER));
    recipe_set(recipe, walk->file, 0);
    recipe_set(recipe, walk->word, FRAME_HIDDEN);
    recipe_if(recipe, bit, RECIPE_HAS_ANY_BIT, BIT(SORT), sort);
    recipe_if(recipe, bit, RECIPE_HAS_ANY_BIT, BIT(DEFER), block);
    recipe_if(recipe, recipe_and(recipe, type, CONTEXT_KIND_MASK | CONTEXT_IS_BLOCK), RECIPE_EQUAL,
              CONTEXT_KIND_EVAL | CONTEXT_IS_BLOCK, walk->next);
    recipe_if(recipe, walk->context, RECIPE_ABOVE, walk->top_call, unfilled);
    recipe_if(recipe, type, RECIPE_HAS_ANY_BIT, CONTEXT_IS_BLOCK, block);
    recipe_if(recipe, bit, RECIPE_HAS_ANY_BIT, BIT(EVAL), eval);
    describe_sub(walk, call);
    recipe_place(recipe, call);
    mark_end_of_group(walk);
    recipe_goto(recipe, walk->emit);

    recipe_place(recipe, eval);
    set_if(recipe, walk->statement, 0, walk->statement, RECIPE_NOT_EQUAL, walk->caller);
    recipe_set(recipe, walk->word, FRAME_EVAL);
    set_if(recipe, walk->word, FRAME_REQUIRE,
           recipe_load_word(recipe, walk->context, CONTEXT_REQUIRED_NAME), RECIPE_EQUAL,
           recipe_number(0));
    recipe_goto(recipe, call);

    // It is being pushed or popped, so one of the two statements is stale.
    recipe_place(recipe, unfilled);
    set_if(recipe, walk->statement, 0, walk->statement, RECIPE_EQUAL, walk->caller);
    recipe_goto(recipe, walk->next);

    // On any other stack, this type is left from an earlier sort.
    recipe_place(recipe, sort);
    recipe_if(recipe, recipe_load(recipe, 4, walk->stack, STACK_TYPE), RECIPE_NOT_EQUAL,
              STACK_TYPE_SORT, walk->next);
    recipe_place(recipe, block);
    recipe_set(recipe, walk->word, FRAME_BLOCK | FRAME_ENDS_GROUP);
    recipe_set(recipe, walk->has_calls_from_c, 1);
    recipe_goto(recipe, walk->emit);
}

static struct recipe_value context_at(const struct walk *walk, size_t index_offset)
{
    struct recipe *recipe = walk->recipe;
    struct recipe_value index =
        recipe_signed(recipe, recipe_load(recipe, 4, walk->stack, index_offset), 4);
    return recipe_add(recipe, walk->contexts, recipe_multiply(recipe, index, CONTEXT_SIZE));
}

// The list ends with 0.
static void copy_traps(struct recipe *recipe, struct recipe_value innermost)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value trap = recipe_variable(recipe, innermost);
    struct recipe_label each = recipe_here(recipe);
    recipe_emit(recipe, trap);
    recipe_if(recipe, trap, RECIPE_EQUAL, 0, done);
    recipe_set(recipe, trap, recipe_load_word(recipe, trap, TRAP_PREVIOUS));
    recipe_goto(recipe, each);
    recipe_place(recipe, done);
}

// C code saves the current op before it calls Perl. That op lies on the C stack if call_sv() made
// it. The list begins with 0 if the oldest are left out.
static void copy_saved_ops(struct recipe *recipe, const struct perl_state *state)
{
    const size_t word = sizeof(uint64_t);
    struct recipe_label all = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value end =
        recipe_add(recipe, state->saves, recipe_multiply(recipe, state->save_count, word));
    struct recipe_sieve sieve =
        recipe_sieve(recipe, (struct recipe_sieve){.end = end,
                                                   .mask = recipe_number(UINT64_MAX),
                                                   .low = recipe_sp(),
                                                   .size = recipe_number(MAX_C_STACK)});
    struct recipe_value at = recipe_subtract(recipe, state->saves, word);
    recipe_if(recipe, state->save_count, RECIPE_BELOW, MAX_SAVES, all);
    recipe_set(recipe, at, recipe_subtract(recipe, end, MAX_SAVES * word));
    recipe_emit(recipe, 0);
    recipe_place(recipe, all);
    struct recipe_value op = recipe_seek(recipe, at, &sieve);
    recipe_if(recipe, op, RECIPE_EQUAL, 0, done);
    recipe_emit(recipe, op);
    recipe_goto(recipe, all);
    recipe_place(recipe, done);
}

void perl_copy_frames(struct recipe *recipe, const struct perl_layout *layout, bool has_threads,
                      const struct perl_state *state)
{
    struct walk walk = {.recipe = recipe, .layout = layout, .has_threads = has_threads};
    struct recipe_label done = recipe_label(recipe), bottom = recipe_label(recipe);
    struct recipe_label main = recipe_label(recipe), saves = recipe_label(recipe);
    walk.emit = recipe_label(recipe);
    walk.next = recipe_label(recipe);
    recipe_if(recipe, state->stack, RECIPE_EQUAL, 0, done);
    copy_traps(recipe, state->trap);
    walk.has_calls_from_c = recipe_variable(recipe, 0);
    walk.stack = recipe_variable(recipe, state->stack);
    walk.statement = recipe_variable(recipe, state->statement);
    walk.is_innermost = recipe_variable(recipe, 1);
    struct recipe_value one = recipe_variable(recipe, 1);
    walk.caller = recipe_variable(recipe, 0);
    walk.word = recipe_variable(recipe, 0);
    walk.file = recipe_variable(recipe, 0);
    walk.sub = recipe_variable(recipe, 0);

    struct recipe_label each_stack = recipe_here(recipe);
    walk.is_first_sub = recipe_variable(recipe, 1);
    walk.contexts = recipe_load_word(recipe, walk.stack, STACK_CONTEXTS);
    walk.top_call = context_at(&walk, STACK_TOP_CALL);
    walk.context = context_at(&walk, STACK_TOP);
    recipe_if(recipe, walk.context, RECIPE_BELOW, walk.contexts, bottom);
    struct recipe_label each_context = recipe_here(recipe);
    describe_context(&walk, one);
    recipe_place(recipe, walk.emit);
    emit_frame(&walk);
    recipe_if(recipe, walk.stack, RECIPE_EQUAL, 0, saves);
    recipe_place(recipe, walk.next);
    recipe_set(recipe, walk.context, recipe_subtract(recipe, walk.context, CONTEXT_SIZE));
    recipe_if(recipe, walk.context, RECIPE_AT_LEAST, walk.contexts, each_context);

    recipe_place(recipe, bottom);
    struct recipe_value type = recipe_load(recipe, 4, walk.stack, STACK_TYPE);
    recipe_set(recipe, walk.stack, recipe_load_word(recipe, walk.stack, STACK_PREVIOUS));
    recipe_if(recipe, walk.stack, RECIPE_NOT_EQUAL, 0, each_stack);
    recipe_if(recipe, type, RECIPE_EQUAL, STACK_TYPE_MAIN, main);
    recipe_stop(recipe, RECIPE_GAVE_UP);
    recipe_place(recipe, main);
    recipe_set(recipe, walk.word, FRAME_MAIN | FRAME_ENDS_GROUP);
    recipe_set(recipe, walk.file, 0);
    recipe_goto(recipe, walk.emit);
    recipe_place(recipe, saves);
    recipe_if(recipe, walk.has_calls_from_c, RECIPE_EQUAL, 0, done);
    copy_saved_ops(recipe, state);
    recipe_place(recipe, done);
}

// Returns the end of the text. Perl keeps a name in Latin-1 if it can.
static char *append_key(char *out, struct reader key)
{
    size_t size = MIN(reader_left(&key), MAX_NAME + KEY_TAIL);
    if (size <= KEY_TAIL)
        return stpcpy(out, "__ANON__");
    const uint8_t *bytes = reader_bytes(&key, size);
    bool is_utf8 = bytes[size - KEY_TAIL] || bytes[size - 1] & KEY_IS_UTF8;
    for (size_t i = 0; i < size - KEY_TAIL; i++) {
        bool takes_two = !is_utf8 && bytes[i] >= 0x80;
        if (takes_two)
            *out++ = (char)(0xc0 | bytes[i] >> 6);
        *out++ = (char)(takes_two ? bytes[i] & 0xbf : bytes[i]);
    }
    *out = '\0';
    return out;
}

static const char *read_name(struct reader section, char *out)
{
    struct reader name = recipe_read_bytes(&section);
    char *end = out;
    if (reader_left(&section))
        end = stpcpy(append_key(out, recipe_read_bytes(&section)), "::");
    append_key(end, name);
    return section.failed ? NULL : out;
}

void perl_read_frames(struct recipe_output *output, struct frame_table *table,
                      struct perl_frames *frames)
{
    struct reader *reader = &output->reader;
    frames->traps = *reader;
    frames->count = 0;
    frames->ends_in_main = false;
    while (reader_left(reader) && reader_u64(reader))
        continue;
    while (!frames->ends_in_main && frames->count < MAX_PERL_FRAMES && reader_left(reader)) {
        char name[4 * MAX_NAME + sizeof("::")], file[MAX_PATH + 1];
        uint64_t word = reader_u64(reader), kind = word & FRAME_KIND_MASK;
        struct reader section = recipe_read_section(output);
        struct runtime_function function = {.name = kind_names[kind]};
        if (reader_left(&section))
            function.file = recipe_read_text(&section, file, sizeof(file));
        if (kind == FRAME_SUB)
            function.name = read_name(recipe_read_section(output), name);
        if (reader->failed)
            break;
        struct runtime_frame frame = {&function, word >> LINE_SHIFT & INT32_MAX};
        frames->frames[frames->count++] = (struct interpreted_frame){
            .location = function.name ? frame_table_add(table, &frame, 1) : INTERN_NONE,
            .ends_group = word & FRAME_ENDS_GROUP};
        frames->ends_in_main = kind == FRAME_MAIN;
    }
    frames->saved_ops = frames->ends_in_main ? *reader : (struct reader){0};
    frames->is_whole = output->is_whole && !reader->failed && frames->count < MAX_PERL_FRAMES;
}
