// The archive's bin/profd. It runs ../lib/profd under the dynamic loader that lies beside that.
//
// It maps the loader and jumps to it, as the kernel would. An execve() would make the loader the
// process's executable, and put the loader's flags into its command line. This way the process is
// still profd to ps and to itself, and its workers start from /proc/self/exe as in any other build.
#include <elf.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bare.h"

// glibc's loader has about ten.
#define MAX_SEGMENTS 32
// As a shell's for a program that it cannot run.
#define EXIT_CANNOT_RUN 126
// The loader's own arguments. The entry code leaves room for them on top of the stack, and an even
// number keeps that aligned.
#define ADDED_ARGUMENTS 8

#ifdef __aarch64__
#define ENTRY_CODE ".cfi_undefined x30; mov x0, sp; sub sp, sp, 8 * 8; bl launch"
#define JUMP_CODE "mov sp, %0; mov x16, %1; mov x0, 0; br x16"
#define JUMP_CHANGES "x0", "x16"
#else
#define ENTRY_CODE ".cfi_undefined rip; mov %rsp, %rdi; sub $8 * 8, %rsp; call launch"
#define JUMP_CODE "mov %0, %%rsp; xor %%edx, %%edx; jmp *%1"
#define JUMP_CHANGES "rdx"
#endif

__asm__(".text; .globl _start; .type _start, %function; _start: .cfi_startproc;" ENTRY_CODE
        "; .cfi_endproc; .size _start, . - _start");

struct loader {
    uintptr_t base;
    Elf64_Ehdr header;
};

static _Noreturn void fail(const char *problem, const char *path)
{
    const char *parts[] = {"profd: ", problem, path, "\n"};
    for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
        BARE_CALL(write, STDERR_FILENO, parts[i], bare_length(parts[i]));
    for (;;)
        BARE_CALL(exit_group, EXIT_CANNOT_RUN);
}

static void find_in_archive(char path[PATH_MAX], const char *name)
{
    long length = BARE_CALL(readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX - 1);
    if (length <= 0)
        fail("cannot find its own folder (mount /proc)", "");
    // Whatever has taken the folder's place may be another version, whose workers would not fit.
    if (!bare_exists(path))
        fail("cannot reach its own file ", path);
    path[bare_name_offset(path) - 1] = '\0';
    if (!bare_put(path, PATH_MAX, bare_name_offset(path), name))
        fail("the path is too long: ", path);
    if (!bare_exists(path))
        fail("cannot find ", path);
    // The loader would take it for a list.
    for (const char *at = path; *at; at++) {
        if (*at == ':')
            fail("cannot run from a path with a colon: ", path);
    }
}

static bool map_segment(long fd, uintptr_t base, const Elf64_Phdr *segment, uintptr_t page)
{
    int access = (segment->p_flags & PF_R ? PROT_READ : 0) |
                 (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                 (segment->p_flags & PF_X ? PROT_EXEC : 0);
    uintptr_t start = base + segment->p_vaddr, slack = start % page;
    if (BARE_CALL(mmap, start - slack, slack + segment->p_filesz, access, MAP_PRIVATE | MAP_FIXED,
                  fd, segment->p_offset - slack) < 0)
        return false;
    if (segment->p_memsz > segment->p_filesz) {
        for (uintptr_t zero = start + segment->p_filesz; zero % page; zero++)
            *(char *)zero = 0; // NOLINT(performance-no-int-to-ptr)
    }
    return true;
}

static bool map_loader(const char *path, uintptr_t page, struct loader *loader)
{
    static Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr *header = &loader->header;
    long fd = BARE_CALL(openat, AT_FDCWD, path, O_RDONLY);
    if (fd < 0 || BARE_CALL(pread64, fd, header, sizeof(*header), 0) != sizeof(*header) ||
        header->e_type != ET_DYN || header->e_phnum > MAX_SEGMENTS)
        return false;
    long size = header->e_phnum * (long)sizeof(*segments);
    if (BARE_CALL(pread64, fd, segments, size, header->e_phoff) != size)
        return false;

    uintptr_t end = 0;
    for (int i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type == PT_LOAD)
            end = segments[i].p_vaddr + segments[i].p_memsz;
    }
    // What the segments leave of this is their zeroed data.
    long base = BARE_CALL(mmap, 0, end, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base < 0)
        return false;
    loader->base = base;
    for (int i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type == PT_LOAD && !map_segment(fd, base, &segments[i], page))
            return false;
    }
    return BARE_CALL(close, fd) == 0;
}

// The kernel gives every process each of the entries that are asked for here.
static uint64_t *auxiliary(uintptr_t *vector, uint64_t type)
{
    while (vector[0] != type)
        vector += 2;
    return &vector[1];
}

// In its secure mode the loader would drop the guard. SELinux asks for that mode when systemd
// starts a service, where it protects nothing. A privilege that comes with the file is another
// matter: whoever ran it could choose the code that gets it.
static void leave_secure_mode(uintptr_t *vector)
{
    if (*auxiliary(vector, AT_SECURE) &&
        (*auxiliary(vector, AT_UID) != *auxiliary(vector, AT_EUID) ||
         *auxiliary(vector, AT_GID) != *auxiliary(vector, AT_EGID) ||
         BARE_CALL(getxattr, "/proc/self/exe", "security.capability", NULL, 0) >= 0))
        fail("this build cannot be set-user-ID or have file capabilities (use sudo)", "");
    *auxiliary(vector, AT_SECURE) = 0;
}

// The stack holds argc, the arguments, the environment and the auxiliary vector.
static __attribute__((used)) _Noreturn void launch(uintptr_t *stack)
{
    uintptr_t count = stack[0], *vector = stack + count + 2;
    while (*vector++)
        continue;
    leave_secure_mode(vector);

    static char loader_path[PATH_MAX], guard[PATH_MAX], program[PATH_MAX];
    static struct loader loader;
    find_in_archive(loader_path, "lib/ld.so");
    find_in_archive(guard, "lib/" GUARD_FILE);
    find_in_archive(program, "lib/profd");
    if (!map_loader(loader_path, *auxiliary(vector, AT_PAGESZ), &loader))
        fail("cannot load ", loader_path);
    uintptr_t entry = loader.base + loader.header.e_entry;
    *auxiliary(vector, AT_ENTRY) = entry;
    *auxiliary(vector, AT_PHDR) = loader.base + loader.header.e_phoff;
    *auxiliary(vector, AT_PHNUM) = loader.header.e_phnum;

    // This takes the place of the first argument, which is there even if the caller gave none.
    const char *name = (const char *)stack[1]; // NOLINT(performance-no-int-to-ptr)
    const char *command[1 + ADDED_ARGUMENTS] = {loader_path, "--inhibit-cache", "--audit", guard,
                                                "--preload", "host_files.so",   "--argv0", name,
                                                program};
    stack -= ADDED_ARGUMENTS;
    stack[0] = count + ADDED_ARGUMENTS;
    for (size_t i = 0; i <= ADDED_ARGUMENTS; i++)
        stack[1 + i] = (uintptr_t)command[i];
    __asm__ volatile(JUMP_CODE : : "r"(stack), "r"(entry) : JUMP_CHANGES, "memory");
    __builtin_unreachable();
}
