#include "runtime/recipe/thread_local.h"

#define WORD 8
// glibc keeps the values of keys in blocks, each value after a serial number.
#define KEYS_IN_BLOCK 32
#define KEY_ENTRY_SIZE (2 * WORD)
#define MAX_GLIBC_KEYS 1024
#define MAX_MUSL_KEYS 128
// The argument of a descriptor is either an offset from the thread pointer or a pointer. No program
// is loaded below this.
#define LOWEST_POINTER (4 * MIB)

// From the thread pointer to the pointers to the vector of modules' blocks, and to the keys'
// values.
#if defined(__x86_64__)
#define GLIBC_VECTOR 8
#define MUSL_VECTOR 8
#define MUSL_KEYS 128
#define GLIBC_KEYS 0x510
#else
#define GLIBC_VECTOR 0
#define MUSL_VECTOR (-8)
#define MUSL_KEYS (-88)
// Here the thread's struct lies below the pointer, and its size differs between versions.
#define GLIBC_KEYS_NEAREST (-0x380)
#define GLIBC_KEYS_FURTHEST (-0x800)
#endif

static struct recipe_value block_of_module(struct recipe *recipe, struct recipe_value module,
                                           bool is_musl, struct recipe_label absent)
{
    int entry_size = is_musl ? WORD : 2 * WORD;
    struct recipe_value vector =
        recipe_load_word(recipe, RECIPE_THREAD_POINTER, is_musl ? MUSL_VECTOR : GLIBC_VECTOR + 0LL);
    struct recipe_value length = recipe_load_word(recipe, vector, is_musl ? 0 : -entry_size);
    recipe_if(recipe, module, RECIPE_ABOVE, length, absent);
    struct recipe_value block =
        recipe_load_word(recipe, vector, recipe_multiply(recipe, module, entry_size));
    // One that is not allocated is 0 or -1.
    recipe_if(recipe, block, RECIPE_SIGNED_BELOW, 1, absent);
    return block;
}

// A module's number, and then an offset in its block.
static struct recipe_value follow_index(struct recipe *recipe, struct recipe_value index,
                                        bool is_musl, struct recipe_label absent)
{
    struct recipe_value block =
        block_of_module(recipe, recipe_load_word(recipe, index, 0), is_musl, absent);
    return recipe_add(recipe, block, recipe_load_word(recipe, index, WORD));
}

static struct recipe_value follow_descriptor(struct recipe *recipe, struct recipe_value slot,
                                             bool is_musl, struct recipe_label absent)
{
    struct recipe_label found = recipe_label(recipe);
    struct recipe_value argument = recipe_load_word(recipe, slot, WORD);
    struct recipe_value address = recipe_add(recipe, RECIPE_THREAD_POINTER, argument);
    recipe_if(recipe, argument, RECIPE_SIGNED_BELOW, LOWEST_POINTER, found);
    recipe_set(recipe, address, follow_index(recipe, argument, is_musl, absent));
    recipe_place(recipe, found);
    return address;
}

struct recipe_value recipe_thread_local(struct recipe *recipe, const struct tls_place *place,
                                        bool is_musl, struct recipe_label absent)
{
    struct recipe_value base = RECIPE_THREAD_POINTER;
    recipe_if(recipe, base, RECIPE_EQUAL, 0, absent);
    if (place->model != TLS_STATIC) {
        struct recipe_value slot = recipe_address(recipe, place->slot);
        if (place->model == TLS_OFFSET_SLOT)
            base = recipe_add(recipe, base, recipe_load_word(recipe, slot, 0));
        else if (place->model == TLS_MODULE_SLOT)
            base = block_of_module(recipe, recipe_load_word(recipe, slot, 0), is_musl, absent);
        else if (place->model == TLS_DESCRIPTOR)
            base = follow_descriptor(recipe, slot, is_musl, absent);
        else if (place->model == TLS_INDEX_SLOT)
            base = follow_index(recipe, slot, is_musl, absent);
        else
            recipe_goto(recipe, absent);
    }
    return recipe_add(recipe, base, recipe_argument(recipe, place->offset));
}

// The array of pointers to the blocks. The first block lies just before it.
static struct recipe_value glibc_key_blocks(struct recipe *recipe,
                                            UNUSED struct recipe_label absent)
{
#if defined(__x86_64__)
    return recipe_add(recipe, RECIPE_THREAD_POINTER, GLIBC_KEYS);
#else
    struct recipe_value at = recipe_add(recipe, RECIPE_THREAD_POINTER, GLIBC_KEYS_NEAREST);
    struct recipe_value last = recipe_add(recipe, RECIPE_THREAD_POINTER, GLIBC_KEYS_FURTHEST);
    struct recipe_label next = recipe_here(recipe);
    recipe_set(recipe, at, recipe_subtract(recipe, at, WORD));
    recipe_if(recipe, at, RECIPE_BELOW, last, absent);
    recipe_if(recipe, recipe_subtract(recipe, at, recipe_load_word(recipe, at, 0)),
              RECIPE_NOT_EQUAL, KEYS_IN_BLOCK * KEY_ENTRY_SIZE, next);
    return at;
#endif
}

struct recipe_value recipe_thread_specific(struct recipe *recipe, struct recipe_value key,
                                           bool is_musl, struct recipe_label absent)
{
    recipe_if(recipe, RECIPE_THREAD_POINTER, RECIPE_EQUAL, 0, absent);
    recipe_if(recipe, key, RECIPE_AT_LEAST, is_musl ? MAX_MUSL_KEYS : MAX_GLIBC_KEYS, absent);
    struct recipe_value block, offset;
    if (is_musl) {
        block = recipe_load_word(recipe, RECIPE_THREAD_POINTER, MUSL_KEYS);
        offset = recipe_multiply(recipe, key, WORD);
    } else {
        struct recipe_value blocks = glibc_key_blocks(recipe, absent);
        struct recipe_value index = recipe_calculate(recipe, key, RECIPE_DIVIDE, KEYS_IN_BLOCK);
        block = recipe_load_word(recipe, blocks, recipe_multiply(recipe, index, WORD));
        index = recipe_and(recipe, key, KEYS_IN_BLOCK - 1);
        offset = recipe_add(recipe, recipe_multiply(recipe, index, KEY_ENTRY_SIZE), WORD);
    }
    recipe_if(recipe, block, RECIPE_EQUAL, 0, absent);
    struct recipe_value value = recipe_load_word(recipe, block, offset);
    recipe_if(recipe, value, RECIPE_EQUAL, 0, absent);
    return value;
}
