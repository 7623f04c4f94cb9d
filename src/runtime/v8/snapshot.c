#include "runtime/v8/snapshot.h"

#if defined(__x86_64__)
#define FUNCTION_REGISTER 5
#else
#define FUNCTION_REGISTER 1
#define LINK_REGISTER 30
#endif
// Code may keep a signature above the address.
#define ADDRESS_MASK ((1ULL << 48) - 1)
// V8's own limit for a whole stack is just under this.
#define MAX_FRAME_SIZE MIB
// Libraries that V8 calls may keep no frame pointer. Then the stack is searched for one that leads
// on by two short steps. This many words and frames are tried.
#define MAX_TRIES 768
#define MAX_FOUND_STEP (16 * KIB)
// Other pointers seldom lead through the stack this often.
#define MIN_TRUE_CHAIN 4
// Of a builtin without a frame, above which lies its return address.
#define MAX_PUSHED_WORDS 6

// A record's first word is a frame pointer, or with the first bit an address in code.
#define IS_WITNESS (1ULL << 63)
#define IS_WASM (1ULL << 62)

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

// Goes to `other` for what is no function of a script.
static void copy_function(struct recipe *recipe, const struct v8_layout *layout,
                          struct recipe_value fp, struct recipe_value function,
                          struct recipe_label other)
{
    const struct v8_constants *is = &layout->is;
    struct recipe_label has_script = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label former = recipe_on_fault(recipe, other);
    require_object(recipe, function, other);
    struct recipe_value shared = field(recipe, function, is->function_shared);
    require_object(recipe, shared, other);
    recipe_if(recipe, type_of(recipe, shared), RECIPE_NOT_EQUAL, is->shared_type, other);
    struct recipe_value script = field(recipe, shared, is->shared_script);
    struct recipe_value type = type_of(recipe, script);
    recipe_if(recipe, type, RECIPE_EQUAL, is->script_type, has_script);
    recipe_if(recipe, type, RECIPE_NOT_EQUAL, is->debug_info_type, other);
    recipe_set(recipe, script, field(recipe, script, V8_DEBUG_INFO_SCRIPT));
    recipe_place(recipe, has_script);
    struct recipe_value script_number = smi(recipe, script, V8_SCRIPT_ID);
    struct recipe_value length =
        half(recipe, field(recipe, script, V8_SCRIPT_SOURCE), V8_STRING_LENGTH);
    struct recipe_value number = half(recipe, shared, is->shared_flags + V8_FLAGS_TO_NUMBER);
    struct recipe_value key = recipe_hash(recipe, script, RECIPE_THREAD_ID);
    key = recipe_hash(recipe, recipe_hash(recipe, recipe_hash(recipe, key, script_number), length),
                      number);
    // A function that has not been compiled has no scope, and no frame yet.
    struct recipe_value scope = field(recipe, shared, is->shared_name);
    require_object(recipe, scope, other);
    recipe_if(recipe, type_of(recipe, scope), RECIPE_NOT_EQUAL, is->scope_type, other);
    recipe_emit(recipe, fp);
    recipe_emit(recipe, shared);

    struct recipe_label faulted = recipe_label(recipe);
    recipe_begin_kept_section(recipe, key);
    recipe_on_fault(recipe, faulted);
    recipe_emit(recipe, RECIPE_THREAD_ID);
    recipe_emit(recipe, script);
    recipe_emit(recipe, script_number);
    recipe_emit(recipe, length);
    recipe_emit(recipe, number);
    recipe_emit(recipe, map_of(recipe, shared));
    struct recipe_label in_function = recipe_label(recipe), nameless = recipe_label(recipe);
    recipe_if(recipe, number, RECIPE_NOT_EQUAL, 0, in_function);
    recipe_emit(recipe, 0); // the top level of a script
    recipe_goto(recipe, nameless);
    recipe_place(recipe, in_function);
    copy_scope(recipe, layout, scope, done);
    recipe_place(recipe, nameless);
    recipe_emit(recipe, 0);
    recipe_emit(recipe, 0);
    recipe_place(recipe, faulted);
    recipe_place(recipe, done);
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
    struct recipe_value length =
        half(recipe, field(recipe, script, V8_SCRIPT_SOURCE), V8_STRING_LENGTH);
    recipe_emit(recipe, recipe_add(recipe, fp, IS_WASM));
    recipe_emit(recipe, RECIPE_THREAD_ID);
    recipe_emit(recipe, script);
    recipe_emit(recipe, number);
    recipe_emit(recipe, length);
    recipe_on_fault(recipe, former);
}

static void copy_witness(struct recipe *recipe, struct recipe_value pc)
{
    struct recipe_label done = recipe_label(recipe), former = recipe_on_fault(recipe, done);
    pc = recipe_and(recipe, pc, ADDRESS_MASK);
    struct recipe_value before = recipe_load_word(recipe, pc, -V8_WORD);
    struct recipe_value after = recipe_load_word(recipe, pc, 0);
    recipe_emit(recipe, recipe_add(recipe, pc, IS_WITNESS));
    recipe_emit(recipe, before);
    recipe_emit(recipe, after);
    recipe_place(recipe, done);
    recipe_on_fault(recipe, former);
}

static void require_step(struct recipe *recipe, struct recipe_value from, struct recipe_value to,
                         struct recipe_label otherwise)
{
    struct recipe_value step = recipe_subtract(recipe, recipe_subtract(recipe, to, from), 1);
    recipe_if(recipe, step, RECIPE_AT_LEAST, MAX_FOUND_STEP, otherwise);
}

// Follows the frame pointers. A frame that is none does no harm, as only those count that the
// unwinder finds too. Returns whether it met JavaScript.
static struct recipe_value copy_frames(struct recipe *recipe, const struct v8_layout *layout)
{
    struct recipe_label next = recipe_label(recipe), lost = recipe_label(recipe);
    struct recipe_label wasm = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_value fp = recipe_variable(recipe, recipe_fp());
    struct recipe_value pc = recipe_variable(recipe, recipe_pc());
    struct recipe_value floor = recipe_variable(recipe, recipe_sp());
    struct recipe_value slot = recipe_variable(recipe, recipe_sp());
    struct recipe_value has_met = recipe_variable(recipe, 0), tries = recipe_variable(recipe, 0);

    struct recipe_label each = recipe_here(recipe);
    recipe_on_fault(recipe, lost);
    recipe_if(recipe, recipe_subtract(recipe, fp, floor), RECIPE_ABOVE, MAX_FRAME_SIZE, lost);
    recipe_if(recipe, fp, RECIPE_HAS_ANY_BIT, V8_WORD - 1, lost);
    struct recipe_value caller = recipe_load_word(recipe, fp, 0);
    struct recipe_value context = recipe_load_word(recipe, fp, -V8_FRAME_CONTEXT);
    recipe_if(recipe, context, RECIPE_EQUAL, 2 * layout->is.wasm_frame, wasm);
    require_object(recipe, context, next);
    copy_function(recipe, layout, fp, recipe_load_word(recipe, fp, -V8_FRAME_FUNCTION), next);
    copy_witness(recipe, pc);
    recipe_set(recipe, has_met, 1);
    recipe_place(recipe, next);
    recipe_set(recipe, pc, recipe_load_word(recipe, fp, V8_WORD));
    recipe_set(recipe, floor, recipe_add(recipe, fp, 2 * V8_WORD));
    recipe_set(recipe, fp, caller);
    recipe_set(recipe, tries, recipe_add(recipe, tries, 1));
    recipe_goto(recipe, each);

    recipe_place(recipe, wasm);
    copy_module(recipe, layout, fp, next);
    recipe_goto(recipe, next);

    recipe_place(recipe, lost);
    recipe_on_fault(recipe, done);
    struct recipe_label search = recipe_label(recipe);
    recipe_if(recipe, has_met, RECIPE_NOT_EQUAL, 0, done);
    // The first chain of a thread without JavaScript ends at its start.
    recipe_if(recipe, slot, RECIPE_NOT_EQUAL, recipe_sp(), search);
    recipe_if(recipe, fp, RECIPE_NOT_EQUAL, 0, search);
    recipe_if(recipe, tries, RECIPE_AT_LEAST, MIN_TRUE_CHAIN, done);
    recipe_place(recipe, search);
    recipe_if(recipe, tries, RECIPE_AT_LEAST, MAX_TRIES, done);
    recipe_set(recipe, tries, recipe_add(recipe, tries, 1));
    recipe_set(recipe, fp, recipe_load_word(recipe, slot, 0));
    recipe_set(recipe, slot, recipe_add(recipe, slot, V8_WORD));
    require_step(recipe, slot, fp, search);
    require_step(recipe, fp, recipe_load_word(recipe, fp, 0), search);
    recipe_set(recipe, pc, recipe_load_word(recipe, slot, 0));
    recipe_set(recipe, floor, slot);
    recipe_goto(recipe, each);
    recipe_place(recipe, done);
    return has_met;
}

// The innermost code may have no frame. A function that is being entered is in a register, and one
// that is being left still has its frame just below the stack pointer. These come last, as they are
// only guesses, and too many failed reads end a recipe.
static void copy_frameless(struct recipe *recipe, const struct v8_layout *layout)
{
    struct recipe_label left = recipe_label(recipe), done = recipe_label(recipe);
    struct recipe_label witnesses = recipe_label(recipe);
    struct recipe_value none = recipe_variable(recipe, 0);
    recipe_on_fault(recipe, done);
    copy_witness(recipe, recipe_pc());
    copy_function(recipe, layout, none, recipe_register(FUNCTION_REGISTER), left);
    recipe_place(recipe, left);
#ifdef LINK_REGISTER
    copy_witness(recipe, recipe_register(LINK_REGISTER));
    const uint64_t linkage = 2 * V8_WORD;
#else
    const uint64_t linkage = V8_WORD;
#endif
    copy_function(recipe, layout, none,
                  recipe_load_word(recipe, recipe_sp(), -linkage - V8_FRAME_FUNCTION), witnesses);

    recipe_place(recipe, witnesses);
    struct recipe_value slot = recipe_variable(recipe, recipe_sp());
    struct recipe_value end = recipe_add(recipe, slot, MAX_PUSHED_WORDS * V8_WORD);
    struct recipe_label each = recipe_here(recipe);
    recipe_if(recipe, slot, RECIPE_AT_LEAST, end, done);
    struct recipe_value word = recipe_load_word(recipe, slot, 0);
    recipe_set(recipe, slot, recipe_add(recipe, slot, V8_WORD));
    recipe_if(recipe, word, RECIPE_HAS_NO_BIT, UINT32_MAX, each);
    copy_witness(recipe, word);
    recipe_goto(recipe, each);
    recipe_place(recipe, done);
}

void v8_snapshot_recipe(struct recipe *recipe, const struct v8_layout *layout)
{
    struct recipe_label done = recipe_label(recipe);
    recipe_if(recipe, copy_frames(recipe, layout), RECIPE_EQUAL, 0, done);
    copy_frameless(recipe, layout);
    recipe_place(recipe, done);
}

static void read_function(struct v8_snapshot *snapshot, struct recipe_output *output, uint64_t fp)
{
    struct v8_seen_frame frame = {.fp = fp, .shared = reader_u64(&output->reader)};
    struct reader section = recipe_read_section(output);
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
