// Runs the steps that its arguments name, each of which gains or loses memory in a function of its
// own name. "wait" prints a line and reads one. Sizes are in MiB.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1UL << 20)
#define PAGE 4096
#define STEP __attribute__((noinline, noipa)) static void

static char *area; // the last one that was kept
static size_t area_size;
static char **later_steps;

static inline __attribute__((always_inline)) char *touch(char *start, size_t size)
{
    if (!start || start == MAP_FAILED)
        abort();
    for (size_t i = 0; i < size; i += PAGE)
        ((volatile char *)start)[i] = 1;
    return start;
}

static char *map(void *at, size_t size, int flags)
{
    return mmap(at, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

STEP keep(size_t size)
{
    area = touch(map(NULL, size, 0), area_size = size);
}

STEP keep_huge(size_t size)
{
    area = map(NULL, size + 2 * MIB, 0);
    area += -(size_t)area % (2 * MIB);
    madvise(area, size, MADV_HUGEPAGE);
    touch(area, area_size = size);
}

STEP keep_populated(size_t size)
{
    area = map(NULL, area_size = size, MAP_POPULATE);
}

STEP keep_small(size_t size)
{
    for (size_t i = 0; i < size / 1000; i++)
        memset(area = malloc(1000), 1, 1000);
}

STEP churn(size_t size)
{
    for (size_t i = 0; i < size / MIB; i++)
        munmap(touch(map(NULL, MIB, 0), MIB), MIB);
}

// The same page, over and over.
STEP churn_one_page(size_t size)
{
    char *page = map(NULL, PAGE, 0);
    for (size_t i = 0; i < size / PAGE; i++)
        madvise(touch(page, PAGE), PAGE, MADV_DONTNEED);
}

STEP churn_small(size_t size)
{
    static char *blocks[20000];
    for (size_t done = 0; done < size; done += sizeof(blocks) / sizeof(*blocks) * 1000) {
        for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
            memset(blocks[i] = malloc(1000), 1, 1000);
        for (size_t i = 0; i < sizeof(blocks) / sizeof(*blocks); i++)
            free(blocks[i]);
    }
}

STEP rewrite(size_t size)
{
    touch(area, size);
}

STEP unmap(size_t size)
{
    munmap(area, size);
}

STEP discard(size_t size)
{
    madvise(area, size, MADV_DONTNEED);
}

STEP cover(size_t size)
{
    map(area, size, MAP_FIXED);
}

STEP swap_out(size_t size)
{
    madvise(area, size, MADV_PAGEOUT);
}

// What was the area's place is then mapped and unmapped again.
STEP move(size_t size)
{
    char *old = area;
    area = mremap(old, area_size, size, MREMAP_MAYMOVE | MREMAP_FIXED, map(NULL, size, 0));
    munmap(touch(map(old, area_size, MAP_FIXED), area_size), area_size);
    area_size = size;
}

STEP await_line(size_t unused)
{
    printf("%d\n", getpid());
    fflush(stdout);
    if (getchar() == EOF)
        exit(0);
}

// The child takes the later steps.
STEP branch(size_t unused)
{
    if (fork() > 0)
        exit(wait(NULL) < 0);
}

// As a database does that goes on working while a child saves a snapshot.
STEP rewrite_beside_children(size_t size)
{
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (!child)
            _exit(pause());
        touch(area, size);
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
}

// The kernel first maps one shared page of zeros, and replaces it on the write.
STEP keep_after_reading(size_t size)
{
    area = map(NULL, area_size = size, 0);
    for (size_t i = 0; i < size; i += PAGE)
        (void)((volatile char *)area)[i];
    touch(area, size);
}

STEP replace(size_t unused)
{
    execv("/proc/self/exe", later_steps - 1);
}

static void *take_steps(void *steps);

STEP leave_to_thread(size_t unused)
{
    pthread_create(&(pthread_t){0}, NULL, take_steps, later_steps);
    pthread_exit(NULL);
}

static void *take_steps(void *steps)
{
#define ROW(name)                                                                                  \
    {                                                                                              \
#name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(size_t size);
    } rows[] = {ROW(keep),
                ROW(keep_huge),
                ROW(keep_populated),
                ROW(keep_small),
                ROW(churn),
                ROW(rewrite),
                ROW(churn_one_page),
                ROW(unmap),
                ROW(churn_small),
                ROW(discard),
                ROW(cover),
                ROW(swap_out),
                ROW(move),
                ROW(branch),
                ROW(leave_to_thread),
                ROW(replace),
                ROW(rewrite_beside_children),
                ROW(keep_after_reading),
                {"wait", await_line}};
    for (char **step = steps; *step; step++) {
        char *size = *step, *name = strsep(&size, "=");
        size_t i = 0;
        while (strcmp(rows[i].name, name) != 0)
            i++;
        later_steps = step + 1;
        rows[i].run(size ? atol(size) * MIB : 0);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    take_steps(argv + 1);
    return 0;
}
