#include "runtime/hotspot/chunks.h"

#include "runtime/hotspot/places.h"
#include "runtime/recipe/thread_local.h"

// A chunk's copy starts this far below its innermost frame, with the frame and return pointers.
#define CHUNK_LINK_SIZE (2 * WORD)
// In a ContinuationEntry, after a word for the platform and one for the parent.
#define ENTRY_CONTINUATION 16
// Generational ZGC keeps colours in the low 16 bits of a field, where an address would have zeros.
// On x86-64, the address starts above the one of these four that is set.
#define COLOUR_BITS 16
#define REMAPPED_BITS 0xf000

struct chunk_layout {
    uint64_t values[JVM_SYMBOL_COUNT]; // of the variables from FIRST_CHUNK_SYMBOL on
    uint64_t heap_base, heap_shift;
    uint32_t entry_field; // in a thread
    bool has_bottom, has_colours, shifts_by_colour;
};

static size_t size_of(enum jvm_symbol symbol)
{
    return symbol == ENTRY_PC ? WORD : symbol >= USES_COMPRESSION ? sizeof(bool) : sizeof(int);
}

static bool read_layout(struct chunk_layout *chunk, struct target *target,
                        const struct jvm_layout *layout, const uint64_t *symbols, uint64_t barrier)
{
    uint8_t code[WORD];
    struct target_range ranges[JVM_SYMBOL_COUNT] = {
        {.address = barrier, .size = sizeof(code), .out = code},
        {.address = layout->places[VM_HEAP_BASE], .size = WORD, .out = &chunk->heap_base},
        {.address = layout->places[VM_HEAP_SHIFT], .size = sizeof(int), .out = &chunk->heap_shift},
    };
    size_t count = 3;
    chunk->has_bottom = symbols[CHUNK_BOTTOM];
    for (enum jvm_symbol i = FIRST_CHUNK_SYMBOL; i < JVM_SYMBOL_COUNT; i++) {
        if (symbols[i])
            ranges[count++] = (struct target_range){
                .address = symbols[i], .size = size_of(i), .out = &chunk->values[i]};
        else if (i != (chunk->has_bottom ? CHUNK_ARGUMENTS : CHUNK_BOTTOM) && i < STALE_COLOURS)
            return false;
    }
    if (!target_read_ranges(target, ranges, count))
        return false;
    chunk->entry_field = layout->cpu.continuation_field(reader_of(code, sizeof(code)));
    chunk->has_colours =
        chunk->values[USES_ZGC] && (chunk->values[HAS_GENERATIONS] || !symbols[HAS_GENERATIONS]);
    chunk->shifts_by_colour = layout->cpu.arch == &arch_x86_64;
    return chunk->entry_field && chunk->values[ENTRY_PC];
}

static struct recipe_value load_reference(struct recipe *recipe, const struct chunk_layout *chunk,
                                          struct recipe_value object, enum jvm_symbol field)
{
    size_t size = chunk->values[USES_COMPRESSION] ? sizeof(uint32_t) : WORD;
    return recipe_load(recipe, size, object, chunk->values[field]);
}

// Jumps to `is_null` in place of giving 0.
static struct recipe_value address_of(struct recipe *recipe, const struct chunk_layout *chunk,
                                      struct recipe_value value, struct recipe_label is_null)
{
    bool is_compressed = chunk->values[USES_COMPRESSION];
    if (chunk->has_colours && chunk->shifts_by_colour)
        value =
            recipe_calculate(recipe, value, RECIPE_DIVIDE,
                             recipe_multiply(recipe, recipe_and(recipe, value, REMAPPED_BITS), 2));
    else if (chunk->has_colours)
        value = recipe_shift_right(recipe, value, COLOUR_BITS);
    recipe_if(recipe, value, RECIPE_EQUAL, 0, is_null);
    return is_compressed ? recipe_add(recipe, recipe_shift_left(recipe, value, chunk->heap_shift),
                                      recipe_argument(recipe, chunk->heap_base))
                         : value;
}

static struct recipe_value load_words(struct recipe *recipe, const struct chunk_layout *chunk,
                                      struct recipe_value object, enum jvm_symbol field)
{
    return recipe_multiply(recipe, recipe_load(recipe, sizeof(int), object, chunk->values[field]),
                           WORD);
}

static void copy_chunk(struct recipe *recipe, const struct chunk_layout *chunk,
                       struct recipe_value object)
{
    struct recipe_label done = recipe_label(recipe), is_last = recipe_label(recipe);
    struct recipe_value sp = load_words(recipe, chunk, object, CHUNK_SP);
    struct recipe_value bottom =
        chunk->has_bottom ? load_words(recipe, chunk, object, CHUNK_BOTTOM)
                          : recipe_subtract(recipe, load_words(recipe, chunk, object, CHUNK_SIZE),
                                            load_words(recipe, chunk, object, CHUNK_ARGUMENTS));
    recipe_if(recipe, sp, RECIPE_AT_LEAST, bottom, done);
    recipe_emit(recipe, recipe_load_word(recipe, object, chunk->values[CHUNK_PC]));
    struct recipe_value next = recipe_add(recipe, recipe_add(recipe, object, sp),
                                          chunk->values[CHUNK_STACK] - CHUNK_LINK_SIZE);
    struct recipe_value left =
        recipe_add(recipe, recipe_subtract(recipe, bottom, sp), CHUNK_LINK_SIZE);
    next = recipe_variable(recipe, next);
    left = recipe_variable(recipe, left);
    struct recipe_label again = recipe_here(recipe);
    recipe_emit_bytes(recipe, next, left, MAX_RECIPE_PIECE);
    recipe_if(recipe, left, RECIPE_AT_MOST, MAX_RECIPE_PIECE, is_last);
    recipe_set(recipe, next, recipe_add(recipe, next, MAX_RECIPE_PIECE));
    recipe_set(recipe, left, recipe_subtract(recipe, left, MAX_RECIPE_PIECE));
    recipe_goto(recipe, again);
    recipe_place(recipe, is_last);
    recipe_emit(recipe, 0);
    recipe_place(recipe, done);
}

struct recipe *chunks_make_recipe(struct target *target, const struct jvm_layout *layout,
                                  const uint64_t symbols[JVM_SYMBOL_COUNT], uint64_t return_barrier,
                                  bool is_musl, uint64_t *entry_pc)
{
    struct chunk_layout chunk = {0};
    if (!read_layout(&chunk, target, layout, symbols, return_barrier))
        return NULL;
    *entry_pc = chunk.values[ENTRY_PC];
    struct recipe *recipe = recipe_new();
    struct recipe_label done = recipe_label(recipe), is_lost = recipe_label(recipe);
    struct recipe_value thread = recipe_thread_specific(
        recipe, recipe_argument(recipe, chunk.values[THREAD_KEY]), is_musl, done);
    struct recipe_value entry = recipe_load_word(recipe, thread, chunk.entry_field);
    recipe_if(recipe, entry, RECIPE_EQUAL, 0, done);
    recipe_emit(recipe, entry);
    struct recipe_value continuation = recipe_load_word(recipe, entry, ENTRY_CONTINUATION);
    struct recipe_value reference =
        recipe_variable(recipe, load_reference(recipe, &chunk, continuation, CONTINUATION_TAIL));
    struct recipe_label again = recipe_here(recipe), is_owned = recipe_label(recipe);
    struct recipe_value object = address_of(recipe, &chunk, reference, done);
    // The collector may be moving either of them.
    struct recipe_value owner = load_reference(recipe, &chunk, object, CHUNK_OWNER);
    recipe_if(recipe, address_of(recipe, &chunk, owner, is_lost), RECIPE_EQUAL, continuation,
              is_owned);
    if (chunk.has_colours) {
        // ZGC mends a reference only when it is used, which that to the owner is not.
        struct recipe_value stale =
            recipe_load_word(recipe, recipe_argument(recipe, symbols[STALE_COLOURS]), 0);
        recipe_if(recipe, reference, RECIPE_HAS_ANY_BIT, stale, is_lost);
        recipe_if(recipe, owner, RECIPE_HAS_ANY_BIT, stale, is_owned);
    }
    recipe_goto(recipe, is_lost);
    recipe_place(recipe, is_owned);
    copy_chunk(recipe, &chunk, object);
    recipe_set(recipe, reference, load_reference(recipe, &chunk, object, CHUNK_PARENT));
    recipe_goto(recipe, again);
    recipe_place(recipe, is_lost);
    recipe_stop(recipe, RECIPE_GAVE_UP);
    recipe_place(recipe, done);
    return recipe;
}

uint64_t chunk_word(const struct reader *chunk, uint64_t position)
{
    struct reader at = reader_at(chunk, position);
    return reader_u64(&at);
}

// In a chunk, an interpreted frame's pointers count words from `base`.
static uint64_t follow(const struct reader *chunk, uint64_t base, uint64_t slot)
{
    return base + chunk_word(chunk, base + slot) * WORD;
}

bool chunk_visit(struct reader chunk, uint64_t first_pc, const struct jvm_cpu *cpu,
                 const struct code_map *map, const struct chunk_visitor *visitor)
{
    const uint64_t position_slot = -(cpu->position_depth * WORD),
                   locals_slot = position_slot + WORD;
    // They differ while the JVM writes another frame on top.
    if ((chunk_word(&chunk, CHUNK_LINK_SIZE - WORD) ^ first_pc) & cpu->arch->address_mask)
        return false;
    // A compiled frame's own stack pointer lies above what an interpreted callee has added to it.
    for (uint64_t sp = CHUNK_LINK_SIZE, own_sp = sp; sp < chunk.size;) {
        uint64_t pc = chunk_word(&chunk, sp - WORD) & cpu->arch->address_mask;
        if (code_map_codelet(map, pc) == CODELET_AFTER_CALL) {
            uint64_t fp = follow(&chunk, sp - CHUNK_LINK_SIZE, 0);
            if (fp < sp || fp >= chunk.size)
                return false;
            visitor->interpreted(visitor->context, chunk_word(&chunk, fp + METHOD_SLOT),
                                 chunk_word(&chunk, fp + position_slot));
            if (follow(&chunk, fp, locals_slot) + WORD >= chunk.size)
                return true;
            sp = fp + CHUNK_LINK_SIZE;
            own_sp = follow(&chunk, fp, CALLER_SP_SLOT);
        } else {
            bool is_inside = own_sp >= sp && own_sp < chunk.size;
            uint32_t size = is_inside ? visitor->compiled(visitor->context, pc, &chunk, own_sp) : 0;
            if (!size)
                return false;
            sp = own_sp = own_sp + size;
            if (sp + CHUNK_LINK_SIZE >= chunk.size)
                return sp <= chunk.size + CHUNK_LINK_SIZE;
        }
    }
    return false;
}
