// A JIT that puts one function after another at the same address, and lists each as it goes.
// Usage: toy_jit map|rewrite|replace|dump NAME...; the thread takes each name while that function
// runs. With rewrite and replace, each function has a map of its own.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

// push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret
static const uint8_t countdown[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff,
                                    0xcf, 0x75, 0xfb, 0x5d, 0xc3};

static uint64_t now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static char path[64];

static FILE *open_listing(int is_dump)
{
    snprintf(path, sizeof(path), is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    FILE *file = fopen(path, "a+");
    if (!file || !is_dump)
        return file;
    uint32_t header[10] = {0x4a695444, 1, sizeof(header), 62, 0, getpid()};
    fwrite(header, sizeof(header), 1, file);
    fflush(file);
    // This mapping is how a profiler learns of the file.
    void *marker = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(file), 0);
    return marker == MAP_FAILED ? NULL : file;
}

static void dump_load(FILE *file, const void *code, const char *name, uint64_t index)
{
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t address, code_address, code_size, index;
    } load = {0,
              sizeof(load) + strlen(name) + 1 + sizeof(countdown),
              now(CLOCK_MONOTONIC),
              getpid(),
              getpid(),
              (uintptr_t)code,
              (uintptr_t)code,
              sizeof(countdown),
              index};
    fwrite(&load, sizeof(load), 1, file);
    fwrite(name, strlen(name) + 1, 1, file);
    fwrite(code, sizeof(countdown), 1, file);
}

int main(int count, char **arguments)
{
    int is_dump = strcmp(arguments[1], "dump") == 0;
    FILE *file = open_listing(is_dump);
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!file || code == MAP_FAILED)
        return 1;
    for (int i = 2; i < count; i++) {
        memcpy(code, countdown, sizeof(countdown));
        if (strcmp(arguments[1], "replace") == 0)
            unlink(path);
        if (strncmp(arguments[1], "re", 2) == 0 && !(file = freopen(path, "w", file)))
            return 1;
        if (is_dump)
            dump_load(file, code, arguments[i], i);
        else
            fprintf(file, "%lx %zx %s\n", (uintptr_t)code, sizeof(countdown), arguments[i]);
        fflush(file);
        prctl(PR_SET_NAME, arguments[i]);
        uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + (is_dump ? 60 : 700) * 1000000ULL;
        while (now(CLOCK_THREAD_CPUTIME_ID) < end)
            ((void (*)(uint64_t))code)(1000000);
    }
    return 0;
}
