#include "runtime/hotspot/code_map.h"

#include "base/alloc.h"
#include "base/text.h"

// It has about 100 KiB in 280 pieces.
#define MAX_INTERPRETER_SIZE MIB
#define MIN_CODELET_SIZE 16
#define MAX_SEGMENT_SHIFT 16
#define DEOPT_CODELET "deoptimization entry points"

static bool read_heaps(struct code_map *map, const struct jvm_layout *layout, struct remote *remote)
{
    uint64_t array = jvm_fetch(layout, remote, 0, VM_CODE_HEAPS);
    uint64_t count = array ? jvm_fetch(layout, remote, array, ARRAY_LENGTH) : layout->version == 8;
    uint64_t items =
        array ? jvm_fetch(layout, remote, array, ARRAY_DATA) : layout->places[VM_CODE_HEAP];
    for (size_t i = 0; i < MIN(count, MAX_CODE_HEAPS); i++) {
        uint64_t heap = remote_pointer(remote, items + i * sizeof(uint64_t));
        uint64_t memory = heap + layout->places[HEAP_MEMORY];
        map->heaps[i] = (struct code_heap){
            .start = jvm_fetch(layout, remote, memory, SPACE_LOW),
            .end = jvm_fetch(layout, remote, memory, SPACE_HIGH),
            .segment_map =
                jvm_fetch(layout, remote, heap + layout->places[HEAP_SEGMENT_MAP], SPACE_LOW),
            .segment_shift = jvm_fetch(layout, remote, heap, HEAP_SEGMENT_SHIFT),
        };
        if (map->heaps[i].segment_shift > MAX_SEGMENT_SHIFT)
            return false;
    }
    return count > 0;
}

static enum codelet_kind kind_of(const char *description)
{
    if (strstr(description, "method entry point"))
        return strstr(description, "zerolocals") ? CODELET_ENTRY : CODELET_OTHER_ENTRY;
    if (strstr(description, "return entry points") || text_equal(description, DEOPT_CODELET))
        return CODELET_AFTER_CALL;
    if (strstr(description, "invoke"))
        return CODELET_CALL;
    if (strstr(description, "return") || text_equal(description, "exception handling"))
        return CODELET_EXIT;
    return CODELET_BODY;
}

// The codelet ends at the reader's position.
static void add_edges(frame_edge_list *edges, const struct jvm_cpu *cpu, struct reader interpreter,
                      size_t start, enum codelet_kind kind)
{
    if ((kind != CODELET_ENTRY && kind != CODELET_OTHER_ENTRY && kind != CODELET_EXIT) ||
        start >= interpreter.position)
        return;
    struct code_outline outline = {
        .cpu = cpu,
        .kind = kind == CODELET_EXIT ? CODE_INTERPRETER_EXIT : CODE_INTERPRETER_ENTRY,
        .base = start,
    };
    frame_edges_add(edges, reader_of(interpreter.data + start, interpreter.position - start),
                    &outline);
}

static bool read_interpreter(struct code_map *map, frame_edge_list *edges,
                             const struct jvm_layout *layout, struct remote *remote)
{
    uint64_t queue = jvm_fetch(layout, remote, 0, VM_INTERPRETER);
    map->interpreter = jvm_fetch(layout, remote, queue, QUEUE_BUFFER);
    map->interpreter_size = jvm_fetch(layout, remote, queue, QUEUE_END);
    if (!map->interpreter_size || map->interpreter_size > MAX_INTERPRETER_SIZE)
        return false;
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, map->interpreter_size);
    struct reader code = remote_read(remote, map->interpreter, bytes, map->interpreter_size);
    char description[64] = "";
    while (reader_left(&code)) {
        uint64_t header_end = map->interpreter + code.position + layout->sizes[TYPE_CODELET];
        struct reader header = code;
        header = reader_slice(&header, reader_left(&code));
        uint64_t size = jvm_field(layout, &header, CODELET_SIZE);
        if (size < MIN_CODELET_SIZE || !reader_bytes(&code, size))
            return false;
        enum codelet_kind kind =
            kind_of(remote_string(remote, jvm_field(layout, &header, CODELET_DESCRIPTION),
                                  description, sizeof(description)));
        uint64_t start =
            layout->cpu.codelet_start(reader_at(&header, layout->sizes[TYPE_CODELET]), header_end);
        add_edges(edges, &layout->cpu, code, start - map->interpreter, kind);
        const struct codelet *last = &map->codelets[map->codelet_count - (map->codelet_count > 0)];
        if (!map->codelet_count || last->kind != kind) {
            if (map->codelet_count == MAX_CODELETS)
                return false;
            map->codelet_count++;
        }
        map->codelets[map->codelet_count - 1] = (struct codelet){code.position, kind};
    }
    return text_equal(description, layout->version == 8 ? "_shouldnotreachhere" : DEOPT_CODELET);
}

bool code_map_read(struct code_map *map, frame_edge_list *edges, const struct jvm_layout *layout,
                   struct remote *remote)
{
    *map = (struct code_map){.call_stub_return = jvm_fetch(layout, remote, 0, VM_CALL_STUB_RETURN)};
    edges->count = 0;
    return map->call_stub_return && read_heaps(map, layout, remote) &&
           read_interpreter(map, edges, layout, remote);
}

const struct code_heap *code_map_heap(const struct code_map *map, uint64_t address)
{
    for (size_t i = 0; i < MAX_CODE_HEAPS; i++) {
        if (address >= map->heaps[i].start && address < map->heaps[i].end)
            return &map->heaps[i];
    }
    return NULL;
}

enum codelet_kind code_map_codelet(const struct code_map *map, uint64_t address)
{
    uint64_t offset = address - map->interpreter;
    for (size_t i = 0; offset < map->interpreter_size && i < map->codelet_count; i++) {
        if (offset < map->codelets[i].end)
            return map->codelets[i].kind;
    }
    return CODELET_NONE;
}
