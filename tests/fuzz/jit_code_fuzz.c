// Any bytes as the machine code that V8 or HotSpot has generated, as LuaJIT's VM and PHP's stubs.
#include "fuzz.h"
#include "runtime/hotspot/frame_edges.h"
#include "runtime/hotspot/loops.h"
#include "runtime/luajit/arm64.h"
#include "runtime/php/stubs.h"
#include "runtime/v8/leaf.h"

static struct reader code_at(void *code, uint64_t address)
{
    return reader_at(code, address);
}

static void check_source(struct value_source source)
{
    REQUIRE(source.kind <= SOURCE_MEMORY && source.base <= BASE_IN_STACK);
}

static void trace(struct reader code, const struct code_outline *outline)
{
    frame_edge_list edges = {0};
    frame_edges_add(&edges, code, outline);
    uint32_t end = 0;
    VEC_FOREACH (edge, &edges) {
        REQUIRE(end <= edge->start && edge->end <= code.size);
        check_source(edge->pc);
        check_source(edge->sp);
        check_source(edge->fp);
        end = edge->end;
    }
    vec_free(&edges);
}

static void read_java(struct reader code, const struct jvm_cpu *cpu, uint32_t position,
                      uint32_t frame_size)
{
    struct code_outline outline = {.cpu = cpu,
                                   .frame_size = frame_size,
                                   .entry = position,
                                   .stubs = code.size - code.size / 4};
    for (; outline.kind < CODE_KIND_COUNT; outline.kind++)
        trace(code, &outline);
    AUTO_FREE loop_part_list parts = {0};
    loops_find(&parts, &(struct program){.arch = cpu->arch, .bytes = code}, 0, &position, 1);
    VEC_FOREACH (part, &parts)
        REQUIRE(part->start < part->end && part->end <= code.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_of(data, size);
    uint32_t position = reader_u8(&input), frame_size = reader_u8(&input) * 8U;
    struct reader code = reader_slice(&input, reader_left(&input));
    leaf_examine(&arch_x86_64, position, code_at, &code);
    leaf_examine(&arch_arm64, position, code_at, &code);

    struct jvm_cpu x86_64 = jvm_cpu_x86_64(21), arm64 = jvm_cpu_arm64(21);
    read_java(code, &x86_64, position, frame_size);
    read_java(code, &arm64, position & ~3U, frame_size);
    x86_64.call_target_before(code, position);

    struct luajit_layout layout;
    luajit_arm64_find_layout(code, 0, &layout);
    if (luajit_layout_find(code, 0, &layout))
        REQUIRE(luajit_layout_exit_size(&layout, layout.handler + position) <= EXIT_STATE_SIZE);

    const struct php_stubs stubs = {.arch = &arch_x86_64, .code = code};
    const struct php_stubs arm64_stubs = {.arch = &arch_arm64, .code = code};
    REQUIRE(php_stubs_find_jump(&arm64_stubs, 0, MIB) < MIB);
    REQUIRE(php_stubs_find_jump(&stubs, 0, MIB) < MIB);
    php_stubs_find_rise(&stubs, position, &(int64_t){0});
    return 0;
}
