// Runs in a worker.
#include "rules/cfi.h"
#include "runtime/luajit/arm64.h"
#include "runtime/marks.h"

// The VM has about 17 KiB of code.
#define VM_REACH (32 * KIB)

_Static_assert(sizeof(struct luajit_build) <= MAX_RUNTIME_FACTS, "it is kept as a file's facts");

bool luajit_recognize(const struct elf_file *file)
{
    // Its VM calls these itself.
    return marks_may_be_in(file, (const char *const[]){"sinh", "frexp", "modf", "tanh", NULL}) &&
           marks_has_text(file, "cannot load incompatible bytecode");
}

static bool find_x86_layout(struct reader code, uint64_t address, struct luajit_layout *layout)
{
    size_t handler = luajit_layout_find_handler(code), start = handler - MIN(handler, VM_REACH);
    reader_seek(&code, start);
    code = reader_slice(&code, MIN(reader_left(&code), 2 * VM_REACH));
    return !code.failed && luajit_layout_find(code, address + start, layout);
}

static void find_layout(const struct elf_file *file, struct luajit_build *build)
{
    const struct arch *arch = arch_of_machine(file->header.e_machine);
    GElf_Shdr text;
    if (!arch || !elf_file_find_section(file, ".text", &text))
        return;
    build->has_layout = (arch == &arch_arm64 ? luajit_arm64_find_layout : find_x86_layout)(
        elf_file_section_bytes(file, &text), text.sh_addr, &build->layout);
    struct cfi *cfi = cfi_open_eh_frame(file, arch);
    struct cfi_function vm;
    if (cfi && build->has_layout && cfi_find_function(cfi, build->layout.entering, &vm)) {
        build->vm_start = vm.start;
        build->vm_end = vm.end;
    }
    if (cfi)
        cfi_free(cfi);
}

void luajit_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    struct luajit_build build = {.is_old = marks_has_text(file, "LuaJIT 2.0")};
    find_layout(file, &build);
    memcpy(lookup->facts, &build, sizeof(build));
}
