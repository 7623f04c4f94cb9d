// Any bytes as the machine code that V8 or HotSpot has generated.
#include "fuzz.h"
#include "runtime/hotspot/frame_edges.h"
#include "runtime/v8/leaf.h"

static struct reader code_at(void *code, uint64_t address)
{
    return reader_at(code, address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct reader input = reader_of(data, size);
    uint32_t position = reader_u8(&input), frame_size = reader_u8(&input) * 8U;
    struct reader code = reader_slice(&input, reader_left(&input));
    leaf_examine(position, code_at, &code);

    frame_edge_list edges = {0};
    frame_edges_of_entry(&edges, reader_at(&code, position), frame_size);
    frame_edges_of_exits(&edges, code, frame_size);
    frame_edges_of_jni_exits(&edges, code);
    vec_free(&edges);
    REQUIRE(loop_jump_after_poll(reader_at(&code, position)) <= code.size);
    call_target_before(code, position);
    return 0;
}
