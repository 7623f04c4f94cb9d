#include "runtime/v8/snapshot.h"

#if defined(__x86_64__)
#define FUNCTION_REGISTER 5
#define LEFT_LINKAGE V8_WORD
#else
#define FUNCTION_REGISTER 1
#define LEFT_LINKAGE (2 * V8_WORD)
#define LINK_REGISTER 30
// Code may keep a signature above the address.
#define ADDRESS_MASK ((1ULL << 48) - 1)
#endif
// Libraries that V8 calls may keep no frame pointer. Then this much of the stack is searched for
// one that leads on by two short steps, and this many of those are followed.
#define MAX_SEARCHED (6 * KIB)
#define MAX_FOUND_STEP (16 * KIB)
#define MAX_LEADS 24
// Other pointers seldom lead through the stack this often.
#define MIN_TRUE_CHAIN 4
// Where a thread began, the frame pointer is 0, or a number such as that of the arguments.
#define MAX_FIRST_FP (4 * KIB)
// Of a builtin without a frame, above which lies its return address.
#define MAX_PUSHED_WORDS 6
// That of a builtin, which is in no script.
#define NO_NUMBER UINT32_MAX
// An entry's frame ends with a link to the one further out, a gap, and a mark.
#define ENTRY_LINK (2 * V8_WORD)
#define ENTRY_MARK (4 * V8_WORD)
#define OUTERMOST_ENTRY 2

// A record's first word is a frame pointer, or with the first bit an address in code.
#define IS_WITNESS (1ULL << 63)
#define IS_WASM (1ULL << 62)
#define IS_END (1ULL << 61)

// Costs no step as a right operand.
static struct recipe_value plus(struct recipe_value value, uint64_t number)
{
    value.addend += number;
    return value;
}

static struct recipe_value field(struct recipe *recipe, struct recipe_value object, uint64_t offset)
{
    return recipe_load_word(recipe, object, offset - V8_TAG);
}

static struct recipe_value half(struct recipe *recipe, struct recipe_value object, uint64_t offset)
{
    return recipe_load(recipe, sizeof(uint32_t), object, offset - V8_TAG);
}

static struct recipe_value smi(struct recipe *recipe, struct recipe_value object, uint64_t offset)
{
    return half(recipe, object, offset + sizeof(uint32_t));
}

static struct recipe_value hash_and_length(struct recipe *recipe, struct recipe_value script)
{
    return field(recipe, field(recipe, script, V8_SCRIPT_SOURCE), V8_STRING_HASH);
}

static void require_object(struct recipe *recipe, struct recipe_value value,
                           struct recipe_label otherwise)
{
    recipe_if(recipe, recipe_and(recipe, value, V8_TAG_MASK), RECIPE_NOT_EQUAL, V8_TAG, otherwise);
}

// During a collection an object that was moved has its new address in place of its map. The rest
// of it stays until no pointer to it is left.
static struct recipe_value map_of(struct recipe *recipe, struct recipe_value object)
{
    struct recipe_label found = recipe_label(recipe);
    struct recipe_value map = field(recipe, object, 0);
    recipe_if(recipe, map, RECIPE_HAS_ANY_BIT, V8_TAG, found);
    recipe_set(recipe, map, recipe_load_word(recipe, map, 0));
    recipe_place(recipe, found);
    return map;
}

static struct recipe_value type_of(struct recipe *recipe, struct recipe_value object)
{
    return recipe_load(recipe, sizeof(uint16_t), map_of(recipe, object), V8_MAP_TYPE - V8_TAG);
}

// Emits a string's type and characters and goes to `done`, unless it is empty or no string.
static void copy_name(struct recipe *recipe, struct recipe_value name, struct recipe_label done)
{
    struct recipe_label none = recipe_label(recipe), direct = recipe_label(recipe);
    struct recipe_label narrow = recipe_label(recipe), each = recipe_here(recipe);
    require_object(recipe, name, none);
    struct recipe_value type = type_of(recipe, name);
    recipe_if(recipe, type, RECIPE_AT_LEAST, V8_FIRST_NON_STRING, none);
    struct recipe_value shape = recipe_and(recipe, type, V8_STRING_SHAPE);
    recipe_if(recipe, shape, RECIPE_EQUAL, V8_SEQUENTIAL, direct);
    recipe_if(recipe, shape, RECIPE_NOT_EQUAL, V8_THIN, none);
    recipe_set(recipe, name, field(recipe, name, V8_STRING_DATA));
    recipe_goto(recipe, each);

    recipe_place(recipe, direct);
    struct recipe_value size = half(recipe, name, V8_STRING_LENGTH);
    recipe_if(recipe, size, RECIPE_EQUAL, 0, none);
    recipe_if(recipe, type, RECIPE_HAS_ANY_BIT, V8_STRING_IS_ONE_BYTE, narrow);
    recipe_set(recipe, size, recipe_add(recipe, size, size));
    recipe_place(recipe, narrow);
    recipe_emit(recipe, type);
    recipe_emit_bytes(recipe, recipe_add(recipe, name, V8_STRING_DATA - V8_TAG), size, V8_MAX_NAME);
    recipe_goto(recipe, done);
    recipe_place(recipe, none);
}

// The twin of read_scope() in functions.c, which serves inlined functions.
static void copy_scope(struct recipe *recipe, const struct v8_layout *layout,
                       struct recipe_value scope, struct recipe_label done)
{
    struct recipe_label few = recipe_label(recipe);
    struct recipe_value count = smi(recipe, scope, V8_SCOPE_VARIABLE_COUNT);
    struct recipe_value slots = recipe_add(recipe, count, count);
    recipe_if(recipe, count, RECIPE_BELOW, V8_SCOPE_MANY_VARIABLES, few);
    recipe_set(recipe, slots, recipe_add(recipe, count, 1));
    recipe_place(recipe, few);
    struct recipe_value rest = recipe_add(recipe, scope, recipe_multiply(recipe, slots, V8_WORD));
    uint64_t name = (1 + layout->is.scope_fixed_slots) * V8_WORD;
    recipe_emit(recipe, layout->version->scope_start
                            ? smi(recipe, scope, layout->version->scope_start)
                            : smi(recipe, rest, name + V8_NAME_TO_START));
    copy_name(recipe, field(recipe, rest, name), done);
    copy_name(recipe, field(recipe, rest, name + V8_NAME_TO_INFERRED), done);
}

// Runs once for each function, so the checks of types are here. What fails them emits nothing.
static void describe_function(struct recipe *recipe, const struct v8_layout *layout,
                              struct recipe_value shared, struct recipe_value script,
                              struct recipe_value number)
{
    const struct v8_constants *is = &layout->is;
    struct recipe_label done = recipe_label(recipe), unfit = recipe_label(recipe);
    struct recipe_label in_function = recipe_label(recipe), nameless = recipe_label(recipe);
    struct recipe_label former = recipe_on_fault(recipe, done);
    recipe_if(recipe, type_of(recipe, shared), RECIPE_NOT_EQUAL, is->shared_type, unfit);
    recipe_if(recipe, type_of(recipe, script), RECIPE_NOT_EQUAL, is->script_type, unfit);
    // A function that has not been compiled has no scope, and no frame yet.
    struct recipe_value scope = field(recipe, shared, is->shared_name);
    require_object(recipe, scope, unfit);
    recipe_if(recipe, type_of(recipe, scope), RECIPE_NOT_EQUAL, is->scope_type, unfit);
    recipe_emit(recipe, shared);
    recipe_emit(recipe, RECIPE_THREAD_ID);
    recipe_emit(recipe, script);
    recipe_emit(recipe, smi(recipe, script, V8_SCRIPT_ID));
    recipe_emit(recipe, hash_and_length(recipe, script));
    recipe_emit(recipe, number);
    recipe_emit(recipe, map_of(recipe, shared));
    recipe_if(recipe, number, RECIPE_NOT_EQUAL, 0, in_function);
    recipe_emit(recipe, 0); // the top level of a script
    recipe_goto(recipe, nameless);
    recipe_place(recipe, in_function);
    copy_scope(recipe, layout, scope, done);
    recipe_place(recipe, nameless);
    recipe_emit(recipe, 0);
    recipe_emit(recipe, 0);
    recipe_goto(recipe, done);
    recipe_place(recipe, unfit);
    recipe_load_word(recipe, 0, 0); // a section in which a read has failed is not kept
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

// Variables for the script of the last function, which is mostly that of the next one too.
struct known_script {
    struct recipe_value link; // as a function has it
    struct recipe_value object, key;
};

// The key has all of a `struct v8_script_id`.
static void know_script(struct recipe *recipe, const struct v8_layout *layout,
                        const struct known_script *known, struct recipe_value link,
                        struct recipe_label other)
{
    struct recipe_label has_script = recipe_label(recipe), done = recipe_label(recipe);
    recipe_if(recipe, link, RECIPE_HAS_NO_BIT, V8_TAG, other);
    recipe_if(recipe, link, RECIPE_EQUAL, known->link, done);
    struct recipe_value script = recipe_variable(recipe, link);
    struct recipe_value number = field(recipe, script, V8_SCRIPT_ID);
    recipe_if(recipe, number, RECIPE_HAS_NO_BIT, UINT32_MAX, has_script);
    // Up to Node 20, a DebugInfo may stand in for the script. It has a pointer in that place.
    recipe_if(recipe, type_of(recipe, script), RECIPE_NOT_EQUAL, layout->is.debug_info_type, other);
    recipe_set(recipe, script, field(recipe, script, V8_DEBUG_INFO_SCRIPT));
    recipe_set(recipe, number, field(recipe, script, V8_SCRIPT_ID));
    recipe_place(recipe, has_script);
    struct recipe_value key = recipe_hash(recipe, script, hash_and_length(recipe, script));
    key = recipe_hash(recipe, key, recipe_add(recipe, number, RECIPE_THREAD_ID));
    recipe_set(recipe, known->key, key);
    recipe_set(recipe, known->object, script);
    recipe_set(recipe, known->link, link);
    recipe_place(recipe, done);
}

// Goes to `other` for most of what is no function of a script.
static void copy_function(struct recipe *recipe, const struct v8_layout *layout,
                          const struct known_script *script, struct recipe_value fp,
                          struct recipe_value function, struct recipe_label other)
{
    const struct v8_constants *is = &layout->is;
    struct recipe_label former = recipe_on_fault(recipe, other);
    require_object(recipe, function, other);
    struct recipe_value shared = field(recipe, function, is->function_shared);
    recipe_if(recipe, shared, RECIPE_HAS_NO_BIT, V8_TAG, other);
    struct recipe_value number = half(recipe, shared, is->shared_flags + V8_FLAGS_TO_NUMBER);
    recipe_if(recipe, number, RECIPE_EQUAL, NO_NUMBER, other);
    know_script(recipe, layout, script, field(recipe, shared, is->shared_script), other);
    struct recipe_value key = recipe_hash(recipe, recipe_hash(recipe, script->key, shared), number);
    recipe_emit(recipe, fp);
    recipe_begin_kept_section(recipe, key);
    describe_function(recipe, layout, shared, script->object, number);
    recipe_end_section(recipe);
    recipe_on_fault(recipe, former);
}

static void copy_module(struct recipe *recipe, const struct v8_layout *layout,
                        struct recipe_value fp, struct recipe_label other)
{
    struct recipe_label former = recipe_on_fault(recipe, other);
    struct recipe_value script = recipe_load_word(recipe, fp, -V8_FRAME_FUNCTION);
    const uint8_t *way = layout->version->instance_to_script;
    for (size_t i = 0; i < sizeof(layout->version->instance_to_script) && way[i]; i++) {
        require_object(recipe, script, other);
        script = field(recipe, script, way[i]);
    }
    recipe_if(recipe, type_of(recipe, script), RECIPE_NOT_EQUAL, layout->is.script_type, other);
    struct recipe_value number = smi(recipe, script, V8_SCRIPT_ID);
    struct recipe_value source = hash_and_length(recipe, script);
    recipe_emit(recipe, plus(fp, IS_WASM));
    recipe_emit(recipe, RECIPE_THREAD_ID);
    recipe_emit(recipe, script);
    recipe_emit(recipe, number);
    recipe_emit(recipe, source);
    recipe_on_fault(recipe, former);
}

// The code in V8's own file: its builtins, the interpreter and C++.
struct file_code {
    struct recipe_value start, size;
};

static void leave_if_in_file(struct recipe *recipe, const struct file_code *file,
                             struct recipe_value pc, struct recipe_label target)
{
    recipe_if(recipe, recipe_subtract(recipe, pc, file->start), RECIPE_BELOW, file->size, target);
}

static void copy_witness(struct recipe *recipe, const struct file_code *file,
                         struct recipe_value pc)
{
    struct recipe_label done = recipe_label(recipe), former = recipe_on_fault(recipe, done);
#ifdef ADDRESS_MASK
    pc = recipe_and(recipe, pc, ADDRESS_MASK);
#endif
    leave_if_in_file(recipe, file, pc, done);
    struct recipe_value before = recipe_load_word(recipe, pc, -V8_WORD);
    struct recipe_value after = recipe_load_word(recipe, pc, 0);
    recipe_emit(recipe, plus(pc, IS_WITNESS));
    recipe_emit(recipe, before);
    recipe_emit(recipe, after);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

static void require_step(struct recipe *recipe, struct recipe_value from, struct recipe_value to,
                         struct recipe_label otherwise)
{
    struct recipe_value step = recipe_subtract(recipe, to, plus(from, 1));
    recipe_if(recipe, step, RECIPE_AT_LEAST, MAX_FOUND_STEP, otherwise);
}

// A walk along the frame pointers.
struct chain {
    struct recipe_value fp;
    struct recipe_value inner;       // the one before, or 0
    struct recipe_value slot, leads; // of the search
    struct recipe_label each;
};

// For a chain that has ended before any JavaScript.
static void search_stack(struct recipe *recipe, const struct chain *chain, struct recipe_label done)
{
    struct recipe_label search = recipe_label(recipe);
    recipe_on_fault(recipe, done);
    struct recipe_sieve in_stack = recipe_sieve(
        recipe, (struct recipe_sieve){.end = plus(recipe_sp(), MAX_SEARCHED),
                                      .mask = recipe_number(UINT64_MAX),
                                      .low = recipe_sp(),
                                      .size = recipe_number(MAX_SEARCHED + MAX_FOUND_STEP)});
    // The first chain of a thread without JavaScript ends at its start.
    recipe_if(recipe, chain->leads, RECIPE_NOT_EQUAL, 0, search);
    recipe_if(recipe, chain->fp, RECIPE_AT_LEAST, MAX_FIRST_FP, search);
    struct recipe_value link = recipe_fp();
    for (size_t i = 1; i < MIN_TRUE_CHAIN; i++) {
        recipe_if(recipe, chain->inner, RECIPE_AT_MOST, link, search);
        link = recipe_load_word(recipe, link, 0);
    }
    recipe_goto(recipe, done);

    recipe_place(recipe, search);
    struct recipe_value word = recipe_seek(recipe, chain->slot, &in_stack);
    recipe_if(recipe, word, RECIPE_EQUAL, 0, done);
    require_step(recipe, chain->slot, word, search);
    require_step(recipe, word, recipe_load_word(recipe, word, 0), search);
    recipe_set(recipe, chain->fp, word);
    recipe_set(recipe, chain->inner, chain->slot);
    recipe_set(recipe, chain->leads, plus(chain->leads, 1));
    recipe_if(recipe, chain->leads, RECIPE_AT_MOST, MAX_LEADS, chain->each);
}

// Only another isolate can have frames beyond the first entry into this one.
static void leave_at_first_entry(struct recipe *recipe, const struct chain *chain,
                                 struct recipe_label next, struct recipe_label done)
{
    recipe_if(recipe, recipe_load_word(recipe, chain->inner, ENTRY_LINK), RECIPE_NOT_EQUAL, 0,
              next);
    recipe_if(recipe, recipe_load_word(recipe, chain->inner, ENTRY_MARK), RECIPE_NOT_EQUAL,
              OUTERMOST_ENTRY, next);
    recipe_emit(recipe, plus(chain->fp, IS_END));
    recipe_goto(recipe, done);
}

// Follows the frame pointers. A frame that is none does no harm, as only those count that the
// unwinder finds too. Returns whether it met JavaScript.
static struct recipe_value copy_frames(struct recipe *recipe, const struct v8_layout *layout,
                                       const struct known_script *known,
                                       const struct file_code *file, bool nests_isolates)
{
    struct recipe_label next = recipe_label(recipe), lost = recipe_label(recipe);
    struct recipe_label script = recipe_label(recipe), marked = recipe_label(recipe);
    struct recipe_label wasm = recipe_label(recipe), done = recipe_label(recipe);
    struct chain chain = {.each = recipe_label(recipe)};
    chain.fp = recipe_variable(recipe, recipe_fp());
    chain.inner = recipe_variable(recipe, 0);
    chain.slot = recipe_variable(recipe, plus(recipe_sp(), -V8_WORD));
    chain.leads = recipe_variable(recipe, 0);
    struct recipe_value fp = chain.fp, has_met = recipe_variable(recipe, 0);
    recipe_on_fault(recipe, lost);
    recipe_if(recipe, recipe_subtract(recipe, fp, recipe_sp()), RECIPE_ABOVE, V8_MAX_FRAME_SIZE,
              lost);

    recipe_place(recipe, chain.each);
    struct recipe_value context = recipe_load_word(recipe, fp, -V8_FRAME_CONTEXT);
    recipe_if(recipe, context, RECIPE_HAS_ANY_BIT, V8_TAG, script);
    recipe_if(recipe, context, RECIPE_AT_MOST, 2 * layout->is.wasm_frame, marked);
    recipe_place(recipe, next);
    recipe_set(recipe, chain.inner, fp);
    recipe_set(recipe, fp, recipe_load_word(recipe, fp, 0));
    recipe_if(recipe, recipe_subtract(recipe, fp, plus(chain.inner, 2 * V8_WORD)), RECIPE_AT_MOST,
              V8_MAX_FRAME_SIZE, chain.each);
    recipe_goto(recipe, lost);

    recipe_place(recipe, marked);
    recipe_on_fault(recipe, next);
    recipe_if(recipe, context, RECIPE_EQUAL, 2 * layout->is.wasm_frame, wasm);
    if (nests_isolates) {
        recipe_goto(recipe, next);
    } else {
        recipe_if(recipe, context, RECIPE_NOT_EQUAL, V8_ENTRY_MARKER, next);
        recipe_if(recipe, has_met, RECIPE_EQUAL, 0, next);
        leave_at_first_entry(recipe, &chain, next, done);
    }

    recipe_place(recipe, wasm);
    copy_module(recipe, layout, fp, next);
    recipe_goto(recipe, next);

    recipe_place(recipe, script);
    copy_function(recipe, layout, known, fp, recipe_load_word(recipe, fp, -V8_FRAME_FUNCTION),
                  next);
    recipe_set(recipe, has_met, 1);
    copy_witness(recipe, file, recipe_load_word(recipe, chain.inner, V8_WORD));
    recipe_goto(recipe, next);

    recipe_place(recipe, lost);
    recipe_if(recipe, has_met, RECIPE_NOT_EQUAL, 0, done);
    search_stack(recipe, &chain, done);
    recipe_place(recipe, done);
    return has_met;
}

// The return address of a builtin without a frame lies among these.
static void copy_pushed_witnesses(struct recipe *recipe, const struct file_code *file)
{
    struct recipe_label done = recipe_label(recipe);
    struct recipe_value slot = recipe_variable(recipe, recipe_sp());
    struct recipe_label each = recipe_here(recipe);
    recipe_on_fault(recipe, done);
    recipe_if(recipe, slot, RECIPE_AT_LEAST, plus(recipe_sp(), MAX_PUSHED_WORDS * V8_WORD), done);
    recipe_if(recipe, slot, RECIPE_AT_LEAST, plus(recipe_fp(), -V8_FRAME_FUNCTION), done);
    struct recipe_value word = recipe_load_word(recipe, slot, 0);
    recipe_set(recipe, slot, plus(slot, V8_WORD));
    recipe_if(recipe, word, RECIPE_HAS_NO_BIT, UINT32_MAX, each);
    copy_witness(recipe, file, word);
    recipe_goto(recipe, each);
    recipe_place(recipe, done);
}

// A function that is being entered is in a register, and one that is being left still has its frame
// just below the stack pointer.
static void guess_function(struct recipe *recipe, const struct v8_layout *layout,
                           const struct known_script *known)
{
    struct recipe_label left = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label former = recipe_on_fault(recipe, done);
    copy_function(recipe, layout, known, recipe_number(0), recipe_register(FUNCTION_REGISTER),
                  left);
    recipe_place(recipe, left);
    copy_function(recipe, layout, known, recipe_number(0),
                  recipe_load_word(recipe, recipe_sp(), -LEFT_LINKAGE - V8_FRAME_FUNCTION), done);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

// The innermost code may have no frame. This comes last, as too many failed reads end a recipe.
static void copy_innermost(struct recipe *recipe, const struct v8_layout *layout,
                           const struct known_script *known, const struct file_code *file)
{
    struct recipe_label in_file = recipe_label(recipe), done = recipe_label(recipe);
    recipe_on_fault(recipe, done);
    recipe_if(recipe, recipe_subtract(recipe, recipe_fp(), recipe_sp()), RECIPE_ABOVE,
              V8_MAX_FRAME_SIZE, done);
    leave_if_in_file(recipe, file, recipe_pc(), in_file);
    copy_witness(recipe, file, recipe_pc());
    guess_function(recipe, layout, known);
    recipe_place(recipe, in_file);
    recipe_if(recipe, recipe_load_word(recipe, recipe_fp(), -V8_FRAME_CONTEXT), RECIPE_HAS_NO_BIT,
              V8_TAG, done);
#ifdef LINK_REGISTER
    copy_witness(recipe, file, recipe_register(LINK_REGISTER));
#endif
    copy_pushed_witnesses(recipe, file);
    recipe_place(recipe, done);
}

void v8_snapshot_recipe(struct recipe *recipe, const struct v8_layout *layout,
                        const struct v8_snapshot_options *options)
{
    struct recipe_label done = recipe_label(recipe);
    struct file_code file = {.start = recipe_address(recipe, options->code_start)};
    file.size = recipe_argument(recipe, options->code_size);
    struct known_script known = {.link = recipe_variable(recipe, 0)};
    known.object = recipe_variable(recipe, 0);
    known.key = recipe_variable(recipe, 0);
    recipe_if(recipe, copy_frames(recipe, layout, &known, &file, options->nests_isolates),
              RECIPE_EQUAL, 0, done);
    copy_innermost(recipe, layout, &known, &file);
    recipe_place(recipe, done);
}

static void read_function(struct v8_snapshot *snapshot, struct recipe_output *output, uint64_t fp)
{
    struct reader section = recipe_read_section(output);
    struct v8_seen_frame frame = {.fp = fp, .shared = reader_u64(&section)};
    reader_copy(&section, &frame.id, sizeof(frame.id));
    frame.map = reader_u64(&section);
    frame.start = (int32_t)reader_u64(&section);
    frame.width = reader_u64(&section) & V8_STRING_IS_ONE_BYTE ? 1 : 2;
    frame.name = recipe_read_bytes(&section);
    if (!section.failed && frame.name.size <= V8_MAX_NAME)
        vec_push(&snapshot->frames, frame);
}

void v8_snapshot_read(struct v8_snapshot *snapshot, struct recipe_output *output)
{
    snapshot->frames.count = snapshot->witnesses.count = 0;
    snapshot->last_fp = UINT64_MAX;
    while (reader_left(&output->reader)) {
        uint64_t word = reader_u64(&output->reader);
        struct v8_witness witness = {.pc = word & ~IS_WITNESS};
        if (word & IS_WITNESS) {
            if (reader_copy(&output->reader, witness.bytes, sizeof(witness.bytes)))
                vec_push(&snapshot->witnesses, witness);
        } else if (word & IS_WASM) {
            struct v8_seen_frame frame = {.fp = word & ~IS_WASM};
            if (reader_copy(&output->reader, &frame.id.script, sizeof(frame.id.script)))
                vec_push(&snapshot->frames, frame);
        } else if (word & IS_END) {
            snapshot->last_fp = word & ~IS_END;
        } else {
            read_function(snapshot, output, word);
        }
    }
}

void v8_snapshot_free(struct v8_snapshot *snapshot)
{
    vec_free(&snapshot->frames);
    vec_free(&snapshot->witnesses);
}

const struct v8_witness *v8_snapshot_witness(const struct v8_snapshot *snapshot, uint64_t pc)
{
    VEC_FOREACH (witness, &snapshot->witnesses) {
        if (witness->pc == pc)
            return witness;
    }
    return NULL;
}
