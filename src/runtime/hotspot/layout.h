// Where one JVM keeps things, from the VMStructs tables that it exports for debuggers.
#pragma once

#include "runtime/hotspot/cpu.h"
#include "runtime/remote.h"

#define JVM_VERSIONS "8, 11, 17, 21 and 25"
// No structure that is read whole is larger.
#define MAX_JVM_STRUCT_SIZE 512

// ROW(id, type, field, first version that must have it, last such version)
#define JVM_FIELDS(ROW)                                                                            \
    ROW(VM_VERSION, "Abstract_VM_Version", "_vm_major_version", 8, 25)                             \
    ROW(VM_HEAP, "Universe", "_collectedHeap", 8, 25)                                              \
    ROW(VM_COLLECTIONS, "CollectedHeap", "_total_collections", 8, 25)                              \
    ROW(VM_COUNTERS, "PerfMemory", "_prologue", 8, 25)                                             \
    ROW(VM_CAN_REDEFINE, "JvmtiExport", "_can_hotswap_or_post_breakpoint", 0, 0)                   \
    ROW(VM_CALL_STUB_RETURN, "StubRoutines", "_call_stub_return_address", 8, 25)                   \
    ROW(VM_INTERPRETER, "AbstractInterpreter", "_code", 8, 25)                                     \
    ROW(VM_CODE_HEAPS, "CodeCache", "_heaps", 11, 25)                                              \
    ROW(VM_CODE_HEAP, "CodeCache", "_heap", 8, 8)                                                  \
    ROW(VM_HEAP_BASE, "CompressedOops", "_base", 21, 25)                                           \
    ROW(VM_HEAP_SHIFT, "CompressedOops", "_shift", 21, 25)                                         \
    ROW(ARRAY_LENGTH, "GrowableArrayBase", "_len", 8, 25)                                          \
    ROW(ARRAY_DATA, "GrowableArray<int>", "_data", 8, 25)                                          \
    ROW(QUEUE_BUFFER, "StubQueue", "_stub_buffer", 8, 25)                                          \
    ROW(QUEUE_END, "StubQueue", "_queue_end", 8, 25)                                               \
    ROW(CODELET_SIZE, "InterpreterCodelet", "_size", 8, 25)                                        \
    ROW(CODELET_DESCRIPTION, "InterpreterCodelet", "_description", 8, 25)                          \
    ROW(HEAP_MEMORY, "CodeHeap", "_memory", 8, 25)                                                 \
    ROW(HEAP_SEGMENT_MAP, "CodeHeap", "_segmap", 8, 25)                                            \
    ROW(HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size", 8, 25)                               \
    ROW(SPACE_LOW, "VirtualSpace", "_low_boundary", 8, 25)                                         \
    ROW(SPACE_HIGH, "VirtualSpace", "_high_boundary", 8, 25)                                       \
    ROW(BLOCK_IS_USED, "HeapBlock::Header", "_used", 8, 25)                                        \
    ROW(BLOB_NAME, "CodeBlob", "_name", 8, 25)                                                     \
    ROW(BLOB_SIZE, "CodeBlob", "_size", 8, 25)                                                     \
    ROW(BLOB_FRAME_WORDS, "CodeBlob", "_frame_size", 8, 25)                                        \
    ROW(BLOB_CODE, "CodeBlob", "_code_begin", 11, 21)                                              \
    ROW(BLOB_CODE_OFFSET, "CodeBlob", "_code_offset", 25, 25)                                      \
    ROW(BLOB_MUTABLE_DATA, "CodeBlob", "_mutable_data", 25, 25)                                    \
    ROW(BLOB_MUTABLE_SIZE, "CodeBlob", "_mutable_data_size", 25, 25)                               \
    ROW(BLOB_RELOCATION_SIZE, "CodeBlob", "_relocation_size", 25, 25)                              \
    ROW(BLOB_MAPS, "CodeBlob", "_oop_maps", 8, 25)                                                 \
    ROW(MAPS_COUNT, "ImmutableOopMapSet", "_count", 8, 25)                                         \
    ROW(COMPILED_SCOPES, "CompiledMethod", "_scopes_data_begin", 11, 21)                           \
    ROW(COMPILED_DEOPT, "CompiledMethod", "_deopt_handler_begin", 11, 21)                          \
    ROW(COMPILED_HANDLE_DEOPT, "CompiledMethod", "_deopt_mh_handler_begin", 11, 21)                \
    ROW(NMETHOD_ID, "nmethod", "_compile_id", 8, 25)                                               \
    ROW(NMETHOD_STATE, "nmethod", "_state", 8, 25)                                                 \
    ROW(NMETHOD_ORIGINAL_PC, "nmethod", "_orig_pc_offset", 8, 25)                                  \
    ROW(NMETHOD_STUBS, "nmethod", "_stub_offset", 8, 25)                                           \
    ROW(NMETHOD_OSR_ENTRY, "nmethod", "_osr_entry_point", 8, 25)                                   \
    ROW(NMETHOD_POINTS, "nmethod", "_scopes_pcs_offset", 8, 25)                                    \
    ROW(NMETHOD_ENTRY, "nmethod", "_verified_entry_point", 8, 21)                                  \
    ROW(NMETHOD_METADATA, "nmethod", "_metadata_offset", 8, 21)                                    \
    ROW(NMETHOD_DEPENDENCIES, "nmethod", "_dependencies_offset", 8, 21)                            \
    ROW(NMETHOD_METHOD, "nmethod", "_method", 8, 25)                                               \
    ROW(NMETHOD_ENTRY_OFFSET, "nmethod", "_verified_entry_offset", 25, 25)                         \
    ROW(NMETHOD_DEOPT, "nmethod", "_deopt_handler_offset", 25, 25)                                 \
    ROW(NMETHOD_HANDLE_DEOPT, "nmethod", "_deopt_mh_handler_offset", 25, 25)                       \
    ROW(NMETHOD_DATA, "nmethod", "_immutable_data", 25, 25)                                        \
    ROW(NMETHOD_DATA_SIZE, "nmethod", "_immutable_data_size", 25, 25)                              \
    ROW(NMETHOD_SCOPES, "nmethod", "_scopes_data_offset", 25, 25)                                  \
    ROW(POINT_PC, "PcDesc", "_pc_offset", 8, 25)                                                   \
    ROW(POINT_SCOPE, "PcDesc", "_scope_decode_offset", 8, 25)                                      \
    ROW(METHOD_BODY, "Method", "_constMethod", 8, 25)                                              \
    ROW(BODY_POOL, "ConstMethod", "_constants", 8, 25)                                             \
    ROW(BODY_WORDS, "ConstMethod", "_constMethod_size", 8, 25)                                     \
    ROW(BODY_CODE_SIZE, "ConstMethod", "_code_size", 8, 25)                                        \
    ROW(BODY_NAME, "ConstMethod", "_name_index", 8, 25)                                            \
    ROW(BODY_FLAGS, "ConstMethod", "_flags._flags", 8, 25)                                         \
    ROW(POOL_CLASS, "ConstantPool", "_pool_holder", 8, 25)                                         \
    ROW(POOL_LENGTH, "ConstantPool", "_length", 8, 25)                                             \
    ROW(POOL_FILE, "ConstantPool", "_source_file_name_index", 17, 25)                              \
    ROW(POOL_CACHE, "ConstantPool", "_cache", 8, 25)                                               \
    ROW(CACHE_CALLS, "ConstantPoolCache", "_resolved_method_entries", 25, 25)                      \
    ROW(CALL_CONSTANT, "ResolvedMethodEntry", "_cpool_index", 8, 25)                               \
    ROW(CALL_FIXED_TARGET, "ConstantPoolCacheEntry", "_f1", 8, 21)                                 \
    ROW(CALL_FINAL_TARGET, "ConstantPoolCacheEntry", "_f2", 8, 21)                                 \
    ROW(CALL_FLAGS, "ConstantPoolCacheEntry", "_flags", 8, 21)                                     \
    ROW(CLASS_METHODS, "InstanceKlass", "_methods", 8, 25)                                         \
    ROW(CLASS_FILE, "InstanceKlass", "_source_file_name_index", 8, 11)                             \
    ROW(CLASS_NAME, "Klass", "_name", 8, 25)                                                       \
    ROW(SYMBOL_LENGTH, "Symbol", "_length", 8, 25)                                                 \
    ROW(SYMBOL_BYTES, "Symbol", "_body", 8, 25)

#define JVM_FIELD_ID(id, type, field, first, last) id,
enum jvm_field {
    JVM_FIELDS(JVM_FIELD_ID) JVM_FIELD_COUNT
};

enum jvm_type {
    TYPE_BLOCK,
    TYPE_POINT,
    TYPE_BODY,
    TYPE_POOL,
    TYPE_CODELET,
    TYPE_CACHE,
    TYPE_CALL,
    JVM_TYPE_COUNT,
};

// The exported variables that describe the tables, in the order of jvm_symbol_names.
enum jvm_symbol {
    FIELDS_TABLE,
    FIELDS_STRIDE,
    FIELDS_TYPE,
    FIELDS_NAME,
    FIELDS_DECLARED_TYPE,
    FIELDS_OFFSET,
    FIELDS_ADDRESS,
    TYPES_TABLE,
    TYPES_STRIDE,
    TYPES_NAME,
    TYPES_SIZE,
    SWEEP_COUNT,    // up to version 17, if the library has its symbol table
    ASSEMBLY_START, // likewise, in all versions
    // Likewise, for virtual threads. Those for fields hold their offsets.
    RETURN_BARRIER,
    ENTRY_PC,
    FIRST_CHUNK_SYMBOL = ENTRY_PC,
    THREAD_KEY,
    CONTINUATION_TAIL,
    CHUNK_OWNER,
    CHUNK_PARENT,
    CHUNK_SIZE,
    CHUNK_SP,
    CHUNK_PC,
    CHUNK_BOTTOM,
    CHUNK_ARGUMENTS, // in its place, in the first releases of version 21
    CHUNK_STACK,
    USES_COMPRESSION,
    STALE_COLOURS, // this and the rest only if it has ZGC
    USES_ZGC,
    HAS_GENERATIONS, // only where ZGC can do without
    JVM_SYMBOL_COUNT,
};

extern const char *const jvm_symbol_names[JVM_SYMBOL_COUNT + 1];

struct jvm_layout {
    uint32_t version, claimed_version; // of Java, and as VM_VERSION has it
    struct jvm_cpu cpu;
    uint64_t places[JVM_FIELD_COUNT]; // an offset, or the address of a static field
    uint8_t widths[JVM_FIELD_COUNT];  // 0 if this JVM lacks the field
    uint32_t sizes[JVM_TYPE_COUNT];
};

enum jvm_status {
    JVM_STARTING, // or gone
    JVM_UNSUPPORTED,
    JVM_READY,
};

// Sets the version even for an unsupported JVM, if its tables give one.
enum jvm_status jvm_layout_read(struct jvm_layout *layout, struct remote *remote,
                                const uint64_t symbols[JVM_SYMBOL_COUNT], const struct arch *arch);

// A field of a structure that has been copied; 0 if it lies outside the copy.
static inline uint64_t jvm_field(const struct jvm_layout *layout, const struct reader *copy,
                                 enum jvm_field field)
{
    struct reader at = reader_at(copy, layout->places[field]);
    return reader_uint(&at, layout->widths[field]);
}

// A field of the structure at an address, which is 0 for a static field.
static inline uint64_t jvm_fetch(const struct jvm_layout *layout, struct remote *remote,
                                 uint64_t address, enum jvm_field field)
{
    return remote_number(remote, address + layout->places[field], layout->widths[field]);
}
