// Any bytes as registers, a stack, and the rules that a subverted worker sends for its code.
#include "fuzz.h"
#include "unwind/unwinder.h"

#define CODE_START 0x1000
#define CODE_END 0x2000
#define OBJECT_ID 1

static struct cached_rule find_rule(void *cache, UNUSED struct mapping *mapping, uint64_t offset)
{
    return rule_cache_find(cache, OBJECT_ID, offset);
}

// A file's code, then a JIT's.
static struct address_space *map_code(struct u64map *backings)
{
    static const struct maps_entry entries[] = {
        {CODE_START, CODE_END, .inode = 1, .path = "/program"},
        {CODE_END, 2 * CODE_END, .path = ""},
    };
    struct address_space *space = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
        struct backing *backing = backing_get(backings, &entries[i]);
        address_space_map(&space, &entries[i], backing, 0);
        backing_unref(backing);
    }
    return space;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct arch *const architectures[] = {&arch_x86_64, &arch_i386, &arch_arm64};
    static struct user_stack stack;
    struct reader input = reader_of(data, size);
    struct u64map backings = {0};
    struct address_space *space = map_code(&backings);
    struct unwind_input walk = {.space = space, .find_rule = find_rule};
    walk.context = rule_cache_new(1);
    walk.arch = architectures[reader_u8(&input) % ARRAY_SIZE(architectures)];
    walk.entry = reader_u8(&input) % (STARTING_BY_CLONE + 1);
    rule_cache_add(walk.context, OBJECT_ID, reader_slice(&input, reader_u16(&input)));

    walk.registers.pc = reader_u64(&input);
    walk.registers.known = (1ULL << walk.arch->register_count) - 1;
    reader_copy(&input, walk.registers.values, sizeof(walk.registers.values));
    __u64 missing = reader_u8(&input);
    struct frame_link links[2];
    reader_copy(&input, links, sizeof(links));
    uint8_t chunks[3 * STACK_CHUNK_SIZE] = {0};
    walk.memory = (struct stack_memory){
        .chunks = chunks, .missing_chunks = &missing, .links = links, .link_count = 2};
    walk.memory.parts[0] = (struct stack_part){reader_u64(&input), 2};
    walk.memory.parts[1] = (struct stack_part){reader_u64(&input), 1};
    reader_copy(&input, &walk.memory.parked, sizeof(walk.memory.parked));
    reader_copy(&input, chunks, MIN(reader_left(&input), sizeof(chunks)));

    unwind_stack(&walk, &stack);
    REQUIRE(stack.depth <= MAX_USER_FRAMES && stack.ending < STACK_ENDING_COUNT);
    for (const struct unwind_frame *frame = stack.frames; frame < stack.frames + stack.depth;
         frame++)
        REQUIRE(frame->mapping->start <= frame->address && frame->address < frame->mapping->end);
    rule_cache_free(walk.context);
    address_space_unref(space);
    u64map_free(&backings);
    return 0;
}
