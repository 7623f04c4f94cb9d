// Starts processes, threads and plugins in patterns. Usage: lives PATTERN [ARGUMENT...]
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static char **arguments;
static volatile int sink;

FRAME static void in_child(void)
{
    BURN(20);
}

// Sleeps through a line of input first, so that it has never been sampled when it forks.
FRAME static void forks(void)
{
    getchar();
    for (int i = 0; i < 20; i++) {
        if (fork() == 0) {
            in_child();
            _exit(0);
        }
        wait(NULL);
    }
}

FRAME static void repeat(void)
{
    for (int i = atoi(arguments[0]); i > 0; i--) {
        if (vfork() == 0)
            _exit(execv(arguments[1], arguments + 1));
        wait(NULL);
    }
}

FRAME static void plugins(void)
{
    for (int i = 0; i < 40; i++) {
        void *plugin = dlopen(arguments[i % 2], RTLD_NOW);
        void (*run)(int) = (void (*)(int))dlsym(plugin, "run");
        printf("%p\n", (void *)run);
        run(10);
        dlclose(plugin);
    }
}

FRAME static void from_memfd(void)
{
    int fd = memfd_create("program", MFD_CLOEXEC);
    sendfile(fd, open(arguments[0], O_RDONLY), NULL, 1 << 30);
    fexecve(fd, arguments, environ);
}

// Goes on in its own code after the plugin's file has been cut short.
FRAME static void truncated_plugin(void)
{
    void (*run)(int) = (void (*)(int))dlsym(dlopen(arguments[0], RTLD_NOW), "run");
    run(50);
    sink = truncate(arguments[0], 100);
    for (int i = 0; i < 10; i++)
        in_child();
    _exit(0);
}

// The sideband cannot keep up with this, and munmap and mremap leave no record at all.
FRAME static void flood(void)
{
    for (int i = 0; i < 50000; i++)
        mmap(NULL, 4096, i % 2 ? PROT_EXEC : PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
             0);
}

FRAME static void many_mappings(void)
{
    flood();
    for (int i = 0; i < 50; i++)
        in_child();
}

// Each line of input is the path of a plugin, which runs for 100 ms in place of the one before.
// The answer is its address.
FRAME static void on_request(void)
{
    void *plugin = NULL;
    for (char path[4096]; scanf("%4095s", path) == 1;) {
        if (plugin)
            dlclose(plugin);
        plugin = dlopen(path, RTLD_NOW);
        void (*run)(int) = (void (*)(int))dlsym(plugin, "run");
        run(100);
        printf("%p\n", (void *)run);
        fflush(stdout);
    }
}

// Takes its plugin with it.
FRAME static void late_plugin(void)
{
    for (int i = 0; i < 5; i++)
        in_child();
    ((void (*)(int))dlsym(dlopen(arguments[0], RTLD_NOW), "run"))(200);
    unlink(arguments[0]);
}

FRAME static void *in_thread(void *unused)
{
    BURN(10);
    return unused;
}

FRAME static void burst(void)
{
    pthread_t threads[200];
    for (int i = 0; i < 200; i++)
        pthread_create(&threads[i], NULL, in_thread, NULL);
    for (int i = 0; i < 200; i++)
        pthread_join(threads[i], NULL);
}

#define PATTERN(name)                                                                              \
    if (strcmp(argv[1], #name) == 0)                                                               \
    name()

FRAME int main(int argc, char **argv)
{
    arguments = argv + 2;
    PATTERN(forks);
    PATTERN(repeat);
    PATTERN(plugins);
    PATTERN(from_memfd);
    PATTERN(truncated_plugin);
    PATTERN(flood);
    PATTERN(many_mappings);
    PATTERN(on_request);
    PATTERN(late_plugin);
    PATTERN(burst);
    return argc < 2;
}
