// The version of a .NET runtime, and where its structures have their fields.
#pragma once

#include "object/elf_file.h"

#define CLR_OLDEST_VERSION 8
#define CLR_NEWEST_VERSION 10
#define CLR_VERSIONS "8 to 10"

// A field that is looked for when it is first needed, as it follows a lock whose size differs
// between platforms.
#define CLR_UNKNOWN UINT16_MAX

// Its type and name in the runtime's contract descriptor, and its offset where that lacks it. The
// descriptor of version 10 has them all, that of 9 has some, and 8 has none. "!" is a type's size.
#define CLR_FIELDS(ROW)                                                                            \
    ROW(FRAGMENT_NEXT, "RangeSectionFragment", "Next", 0)                                          \
    ROW(FRAGMENT_BEGIN, "RangeSectionFragment", "RangeBegin", 8)                                   \
    ROW(FRAGMENT_END, "RangeSectionFragment", "RangeEndOpen", 16)                                  \
    ROW(FRAGMENT_SECTION, "RangeSectionFragment", "RangeSection", 24)                              \
    ROW(SECTION_BEGIN, "RangeSection", "RangeBegin", 0)                                            \
    ROW(SECTION_END, "RangeSection", "RangeEndOpen", 8)                                            \
    ROW(SECTION_FLAGS, "RangeSection", "Flags", 16)                                                \
    ROW(SECTION_MODULE, "RangeSection", "R2RModule", 32)                                           \
    ROW(SECTION_HEAP, "RangeSection", "HeapList", 40)                                              \
    ROW(HEAP_BASE, "CodeHeapListNode", "MapBase", 32)                                              \
    ROW(HEAP_MAP, "CodeHeapListNode", "HeaderMap", 40)                                             \
    ROW(HEADER_METHOD, "RealCodeHeader", "MethodDesc", 24)                                         \
    ROW(HEADER_FUNCTION_COUNT, "RealCodeHeader", "NumUnwindInfos", 32)                             \
    ROW(HEADER_FUNCTIONS, "RealCodeHeader", "UnwindInfos", 36)                                     \
    ROW(METHOD_TOKEN, "MethodDesc", "Flags3AndTokenRemainder", 0)                                  \
    ROW(METHOD_INDEX, "MethodDesc", "ChunkIndex", 2)                                               \
    ROW(METHOD_FLAGS, "MethodDesc", "Flags", 6)                                                    \
    ROW(METHOD_NAME, "DynamicMethodDesc", "MethodName", 24)                                        \
    ROW(CHUNK_TYPE, "MethodDescChunk", "MethodTable", 0)                                           \
    ROW(CHUNK_TOKEN, "MethodDescChunk", "FlagsAndTokenRange", 18)                                  \
    ROW(CHUNK_SIZE, "MethodDescChunk", "!", 24)                                                    \
    ROW(TYPE_FLAGS, "MethodTable", "MTFlags2", 8)                                                  \
    ROW(TYPE_VIRTUALS, "MethodTable", "NumVirtuals", 12)                                           \
    ROW(TYPE_MODULE, "MethodTable", "Module", 24)                                                  \
    ROW(TYPE_CANONICAL, "MethodTable", "EEClassOrCanonMT", 40)                                     \
    ROW(MODULE_BASE, "Module", "Base", CLR_UNKNOWN)                                                \
    ROW(MODULE_FILE, "Module", "PEAssembly", CLR_UNKNOWN)                                          \
    ROW(MODULE_COMPILED, "Module", "ReadyToRunInfo", CLR_UNKNOWN)                                  \
    ROW(FILE_IMAGE, "PEAssembly", "PEImage", 8)                                                    \
    ROW(IMAGE_LOADED, "PEImage", "LoadedImageLayout", 120)                                         \
    ROW(LOADED_BASE, "PEImageLayout", "Base", 8)                                                   \
    ROW(COMPILED_HEADER, "ReadyToRunInfo", "ReadyToRunHeader", 16)                                 \
    ROW(COMPILED_COMPOSITE, "ReadyToRunInfo", "CompositeInfo", 40)                                 \
    ROW(COMPILED_METHODS, "ReadyToRunInfo", "EntryPointToMethodDescMap", CLR_UNKNOWN)              \
    ROW(HASH_BUCKETS, "HashMap", "Buckets", 16)

enum clr_field {
#define ROW(name, ...) CLR_##name,
    CLR_FIELDS(ROW)
#undef ROW
    CLR_FIELD_COUNT
};

// Any offsets are safe to use, as they only lead into the process's memory.
struct clr_layout {
    uint16_t version; // 0 if the file does not tell
    uint16_t offsets[CLR_FIELD_COUNT];
};

// For a sandboxed worker.
void clr_layout_find(struct clr_layout *layout, const struct elf_file *file);

static inline bool clr_layout_is_known(const struct clr_layout *layout)
{
    return layout->version >= CLR_OLDEST_VERSION && layout->version <= CLR_NEWEST_VERSION;
}
