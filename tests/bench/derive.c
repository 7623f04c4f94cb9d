// The time and memory that deriving rules takes: for files, or else for the worst code of each
// kind. Usage: bench_derive [FILE...]
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "code/analysis.h"
#include "rules/derived.h"
#include "rules/file_program.h"

#define ADDRESS 0x100000

#define PATTERN(name, literal)                                                                     \
    {                                                                                              \
        name, literal, sizeof(literal) - 1                                                         \
    }
static const struct {
    const char *name, *bytes;
    size_t size;
} patterns[] = {
    PATTERN("returns", "\xc3"),
    PATTERN("pushes", "\x53"),
    PATTERN("leaves", "\xc9"),
    PATTERN("loops", "\x50\x75\xf0"),
    PATTERN("frames", "\x53\x75\x00"),
    PATTERN("guesses", "\x5b\xeb\x01\xc3"),
    PATTERN("calls", "\x50\xe8\x06\0\0\0"),
    PATTERN("doubts", "\x50\xff\xd0\x90\x75\xfc"),
    PATTERN("noise", ""),
};

static void derive(const char *name, const struct program *program)
{
    size_t size = MIN(program->bytes.size, MAX_ANALYSIS_SIZE);
    uint64_t start = program->address - program->address % RULE_PATCH_SIZE;
    struct derived_range range = {.start = start,
                                  .end = roundup(program->address + size, RULE_PATCH_SIZE),
                                  .code_start = program->address,
                                  .code_end = program->address + size};
    struct rule_tables tables = {0};
    derived_add_tables(program, &range, &tables);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%s: %zu KiB of code, %.0f ms, %ld MiB at the peak, %zu KiB of rows and rules\n", name,
           size / KIB, (double)clock_read(CLOCK_PROCESS_CPUTIME_ID) / MILLISECOND,
           usage.ru_maxrss / 1024,
           (size_t)((tables.rows.count * sizeof(struct rule_row) +
                     tables.rules.units.count * sizeof(struct rule_unit)) /
                    KIB));
    rule_tables_free(&tables);
}

static void derive_pattern(size_t index)
{
    AUTO_FREE uint8_t *bytes = xcalloc(MAX_ANALYSIS_SIZE, 1);
    uint64_t noise = 1;
    for (size_t i = 0, size = patterns[index].size; i < MAX_ANALYSIS_SIZE; i++) {
        noise = noise * 6364136223846793005 + 1;
        bytes[i] = size ? (uint8_t)patterns[index].bytes[i % size] : noise >> 56;
    }
    derive(patterns[index].name, &(struct program){.arch = &arch_x86_64,
                                                   .bytes = reader_of(bytes, MAX_ANALYSIS_SIZE),
                                                   .address = ADDRESS});
}

static void derive_file(const char *path)
{
    static struct file_program code;
    CLEANUP(elf_file_freep) struct elf_file *file = elf_file_open(open(path, O_RDONLY), NULL);
    const struct arch *arch = file ? arch_of_machine(file->header.e_machine) : NULL;
    GElf_Shdr text;
    if (arch && elf_file_find_section(file, ".text", &text) &&
        file_program_select(&code, file, arch, text.sh_addr))
        derive(path, &code.program);
    else
        printf("%s: no code\n", path);
}

int main(int argc, char **argv)
{
    // Each in a process of its own, which has its own peak.
    for (size_t i = 0; i < (argc > 1 ? (size_t)argc - 1 : ARRAY_SIZE(patterns)); i++) {
        if (fork() == 0) {
            argc > 1 ? derive_file(argv[i + 1]) : derive_pattern(i);
            return 0;
        }
        wait(NULL);
    }
    return 0;
}
