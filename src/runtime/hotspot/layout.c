#include "runtime/hotspot/layout.h"

#include "base/alloc.h"
#include "base/text.h"

// Real tables have under a thousand rows of 48 bytes or fewer.
#define MAX_TABLE_SIZE (128 * KIB)
#define MIN_ROW_SIZE 16
#define MAX_NAME_SIZE 48
#define HOTSPOT_OF_JAVA_8 25

const char *const jvm_symbol_names[JVM_SYMBOL_COUNT + 1] = {
    [FIELDS_TABLE] = "gHotSpotVMStructs",
    [FIELDS_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [FIELDS_TYPE] = "gHotSpotVMStructEntryTypeNameOffset",
    [FIELDS_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [FIELDS_DECLARED_TYPE] = "gHotSpotVMStructEntryTypeStringOffset",
    [FIELDS_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [FIELDS_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [TYPES_TABLE] = "gHotSpotVMTypes",
    [TYPES_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [TYPES_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [TYPES_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
    [SWEEP_COUNT] = "_ZN14NMethodSweeper11_traversalsE",
    [ASSEMBLY_START] = "SpinPause",
    [RETURN_BARRIER] = "_ZN12StubRoutines19_cont_returnBarrierE",
    [ENTRY_PC] = "_ZN17ContinuationEntry10_return_pcE",
    [THREAD_KEY] = "_ZL11_thread_key",
    [CONTINUATION_TAIL] = "_ZN28jdk_internal_vm_Continuation12_tail_offsetE",
    [CHUNK_OWNER] = "_ZN26jdk_internal_vm_StackChunk12_cont_offsetE",
    [CHUNK_PARENT] = "_ZN26jdk_internal_vm_StackChunk14_parent_offsetE",
    [CHUNK_SIZE] = "_ZN26jdk_internal_vm_StackChunk12_size_offsetE",
    [CHUNK_SP] = "_ZN26jdk_internal_vm_StackChunk10_sp_offsetE",
    [CHUNK_PC] = "_ZN26jdk_internal_vm_StackChunk10_pc_offsetE",
    [CHUNK_BOTTOM] = "_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE",
    [CHUNK_ARGUMENTS] = "_ZN26jdk_internal_vm_StackChunk15_argsize_offsetE",
    [CHUNK_STACK] = "_ZN23InstanceStackChunkKlass16_offset_of_stackE",
    [STALE_COLOURS] = "ZPointerLoadBadMask",
    [USES_COMPRESSION] = "UseCompressedOops",
    [USES_ZGC] = "UseZGC",
    [HAS_GENERATIONS] = "ZGenerational",
};

#define DESCRIBE(id, type, field, first, last) {id, type, field, first, last},
static const struct {
    enum jvm_field field;
    const char *type, *name;
    uint32_t first_version, last_version;
} wanted_fields[] = {
    JVM_FIELDS(DESCRIBE)
    // The names that some had in earlier versions.
    {VM_HEAP_BASE, "CompressedOops", "_narrow_oop._base", 0, 0},
    {VM_HEAP_SHIFT, "CompressedOops", "_narrow_oop._shift", 0, 0},
    {ARRAY_LENGTH, "GenericGrowableArray", "_len", 0, 0},
    {MAPS_COUNT, "OopMapSet", "_om_count", 0, 0},
    {NMETHOD_METHOD, "CompiledMethod", "_method", 0, 0},
    {NMETHOD_DEOPT, "nmethod", "_deoptimize_offset", 8, 8},
    {NMETHOD_HANDLE_DEOPT, "nmethod", "_deoptimize_mh_offset", 8, 8},
    {BODY_FLAGS, "ConstMethod", "_flags", 0, 0},
    {CALL_CONSTANT, "ConstantPoolCacheEntry", "_indices", 0, 0},
};

static const struct {
    enum jvm_type type;
    const char *name;
} wanted_types[] = {
    {TYPE_BLOCK, "HeapBlock"},
    {TYPE_POINT, "PcDesc"},
    {TYPE_BODY, "ConstMethod"},
    {TYPE_POOL, "ConstantPool"},
    {TYPE_CODELET, "InterpreterCodelet"},
    {TYPE_CACHE, "ConstantPoolCache"},
    {TYPE_CALL, "ConstantPoolCacheEntry"},
    {TYPE_CALL, "ResolvedMethodEntry"},
};

struct tables {
    struct remote *remote;
    uint64_t values[JVM_SYMBOL_COUNT];
};

static uint8_t width_of(const char *declared_type)
{
    static const struct {
        const char *name;
        uint8_t width;
    } narrow_types[] = {
        {"bool", 1},
        {"volatile signed char", 1},
        {"u2", 2},
        {"uint16_t", 2},
        {"int16_t", 2},
        {"int", 4},
        {"unsigned short", 2},
        {"volatile unsigned char", 1},
        {"u4", 4},
        {"unsigned int", 4},
    };
    for (size_t i = 0; i < ARRAY_SIZE(narrow_types); i++) {
        if (text_equal(declared_type, narrow_types[i].name))
            return narrow_types[i].width;
    }
    return sizeof(uint64_t);
}

static uint64_t cell(const struct tables *tables, const struct reader *row, enum jvm_symbol column)
{
    struct reader at = reader_at(row, tables->values[column]);
    return reader_u64(&at);
}

static const char *text_cell(struct tables *tables, const struct reader *row,
                             enum jvm_symbol column, char out[MAX_NAME_SIZE])
{
    return remote_string(tables->remote, cell(tables, row, column), out, MAX_NAME_SIZE);
}

static void take_field(struct jvm_layout *layout, struct tables *tables, const struct reader *row,
                       const char *type)
{
    char name[MAX_NAME_SIZE] = "", declared_type[MAX_NAME_SIZE];
    for (size_t i = 0; i < ARRAY_SIZE(wanted_fields); i++) {
        if (!text_equal(type, wanted_fields[i].type) ||
            !text_equal(*name ? name : text_cell(tables, row, FIELDS_NAME, name),
                        wanted_fields[i].name))
            continue;
        uint64_t address = cell(tables, row, FIELDS_ADDRESS);
        enum jvm_field field = wanted_fields[i].field;
        layout->places[field] = address ? address : cell(tables, row, FIELDS_OFFSET);
        layout->widths[field] =
            width_of(text_cell(tables, row, FIELDS_DECLARED_TYPE, declared_type));
    }
}

static void take_type(struct jvm_layout *layout, struct tables *tables, const struct reader *row,
                      const char *type)
{
    uint64_t size = cell(tables, row, TYPES_SIZE);
    for (size_t i = 0; i < ARRAY_SIZE(wanted_types); i++) {
        if (text_equal(type, wanted_types[i].name) && size <= MAX_JVM_STRUCT_SIZE)
            layout->sizes[wanted_types[i].type] = size;
    }
}

// Returns whether the table's last row was reached. Its stride and first column follow `table`.
static bool read_table(struct jvm_layout *layout, struct tables *tables, enum jvm_symbol table,
                       void (*take)(struct jvm_layout *, struct tables *, const struct reader *,
                                    const char *type))
{
    AUTO_FREE void *bytes = xreallocarray(NULL, 1, MAX_TABLE_SIZE);
    struct reader rows = reader_of(
        bytes, remote_read_some(tables->remote, tables->values[table], bytes, MAX_TABLE_SIZE));
    uint64_t stride = tables->values[table + 1], named = 0;
    char type[MAX_NAME_SIZE] = "";
    while (stride >= MIN_ROW_SIZE && reader_left(&rows) >= stride) {
        struct reader row = reader_slice(&rows, stride);
        uint64_t name = cell(tables, &row, table + 2);
        if (!name)
            return true;
        if (name != named)
            text_cell(tables, &row, table + 2, type);
        named = name;
        take(layout, tables, &row, type);
    }
    return false;
}

static bool is_supported(const struct jvm_layout *layout)
{
    uint32_t version = layout->version;
    for (size_t i = 0; i < ARRAY_SIZE(wanted_fields); i++) {
        if (!layout->widths[wanted_fields[i].field] && version >= wanted_fields[i].first_version &&
            version <= wanted_fields[i].last_version)
            return false;
    }
    for (size_t i = 0; i < JVM_TYPE_COUNT; i++) {
        if (!layout->sizes[i])
            return false;
    }
    return version == 8 || version == 11 || version == 17 || version == 21 || version == 25;
}

enum jvm_status jvm_layout_read(struct jvm_layout *layout, struct remote *remote,
                                const uint64_t symbols[JVM_SYMBOL_COUNT], const struct arch *arch)
{
    struct tables tables = {.remote = remote};
    *layout = (struct jvm_layout){0};
    for (size_t i = 0; i < SWEEP_COUNT; i++) {
        if (!symbols[i])
            return JVM_UNSUPPORTED;
        tables.values[i] = remote_pointer(remote, symbols[i]);
    }
    // The library's constructors fill in the tables, and then the strides.
    if (!tables.values[TYPES_STRIDE] || !read_table(layout, &tables, FIELDS_TABLE, take_field) ||
        !read_table(layout, &tables, TYPES_TABLE, take_type))
        return JVM_STARTING;
    layout->version = jvm_fetch(layout, remote, 0, VM_VERSION);
    layout->claimed_version = layout->version;
    // Up to Java 8, HotSpot had numbers of its own. Only that had a single heap for code.
    if (layout->version == HOTSPOT_OF_JAVA_8 && layout->widths[VM_CODE_HEAP])
        layout->version = 8;
    layout->cpu = (arch == &arch_arm64 ? jvm_cpu_arm64 : jvm_cpu_x86_64)(layout->version);
    if (is_supported(layout))
        return JVM_READY;
    // Names are also missing if the process ended meanwhile.
    bool is_alive = remote_pointer(remote, symbols[TYPES_STRIDE]);
    bool awaits_version = !layout->version && layout->widths[VM_VERSION];
    return is_alive && !awaits_version ? JVM_UNSUPPORTED : JVM_STARTING;
}
