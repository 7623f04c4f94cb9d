// Any bytes as .NET's library, as the memory of a process with its assemblies, and as a PDB.
#include <sys/uio.h>

#include "fuzz.h"
#include "runtime/dotnet/clr.h"

static struct reader memory;

// The input stands in for the other process. It repeats, so that most pointers lead somewhere.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
ssize_t process_vm_readv(UNUSED pid_t pid, const struct iovec *local, UNUSED unsigned long locals,
                         const struct iovec *remote, UNUSED unsigned long remotes,
                         UNUSED unsigned long flags)
{
    struct reader at = reader_at(&memory, (uintptr_t)remote->iov_base % memory.size);
    size_t size = MIN(local->iov_len, reader_left(&at));
    memcpy(local->iov_base, reader_bytes(&at, size), size);
    return (ssize_t)size;
}

static void read_pdb(void)
{
    struct metadata metadata;
    uint8_t id[PDB_ID_SIZE];
    metadata_open(&metadata, &(struct medium){.bytes = memory}, 0);
    struct reader header = reader_at(&memory, metadata.pdb.start);
    reader_copy(&header, id, sizeof(id));
    struct pdb *pdb = pdb_parse(memory, id);
    for (uint32_t method = 0; pdb && method < 16; method++) {
        AUTO_FREE line_list lines = {0};
        const char *file = pdb_find_lines(pdb, method, &lines);
        REQUIRE(!file || strlen(file) < pdb_memory(pdb));
    }
    pdb_free(pdb);
}

static void unwind(const struct clr_machine *machine, const struct managed_code *code,
                   uint64_t address)
{
    static const uint8_t stack[STACK_CHUNK_SIZE];
    const __u64 missing = 0;
    struct stack_memory copy = {
        .parts = {{.chunks = 1}}, .chunks = stack, .missing_chunks = &missing};
    struct frame_state state = {machine->arch, &copy, {.known = UINT32_MAX}};
    struct reader bytes = reader_at(&memory, address % memory.size);
    machine->unwind(
        &(struct function_place){reader_of(code->unwind_data.items, code->unwind_data.count),
                                 address - code->start, code->end - code->start, &bytes},
        &state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    memory = reader_of(data, size);
    if (!size)
        return 0;
    read_pdb();
    struct reader input = reader_at(&memory, sizeof(uint64_t));
    struct clr *clr = NEW(struct clr);
    clr->machine = reader_u16(&input) & 1 ? &clr_arm64 : &clr_x86_64;
    GElf_Phdr segment = {.p_type = PT_LOAD, .p_filesz = size};
    clr_layout_find(&clr->layout,
                    &(struct elf_file){.image = memory, .segments = {&segment, 1, 1}});
    for (int i = 0; i < 3; i++) {
        uint64_t address = reader_u16(&input);
        struct managed_code *code = clr_read_code(clr, address, ADDRESS_OF_RUNTIME);
        REQUIRE(!code || (code->start <= address && address < code->end));
        if (code && code->unwind_data.count)
            unwind(clr->machine, code, address);
        managed_code_free(code);
    }
    clr_free(clr);
    return 0;
}
