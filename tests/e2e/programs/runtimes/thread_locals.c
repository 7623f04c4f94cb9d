// With LIBRARY, it holds a thread-local variable. With PROGRAM, a second thread runs the tool
// find_thread_local on itself, and the exit status tells whether all was found.
// Usage: PROGRAM TOOL [LIBRARY]
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef LIBRARY
#ifndef PADDING
#define PADDING 24
#endif
__thread char before[PADDING] = {1};
__attribute__((visibility(LIBRARY))) __thread void *variable;
__attribute__((visibility(LIBRARY), aligned(64))) __thread char after[5];

void *get_variable(void)
{
    return variable;
}

void **place_of_variable(void)
{
    after[0] = getpid(); // so that it needs its C library
    return &variable;
}
#endif

#ifdef PROGRAM
static void *check(void *argument)
{
    char **arguments = argument, *command;
    unsetenv("LD_PRELOAD");
    void *file = dlopen(arguments[2], RTLD_NOW);
    struct link_map *map;
    dlinfo(file, RTLD_DI_LINKMAP, &map);
    void **place = ((void **(*)(void))dlsym(file, "place_of_variable"))();
    pthread_key_t key;
    for (int i = 0; i < 40; i++)
        pthread_key_create(&key, NULL);
    pthread_setspecific(key, place);
    asprintf(&command, "%s %s %d %lu %p %u", arguments[1], arguments[2] ?: arguments[0], getpid(),
             (unsigned long)map->l_addr, __builtin_thread_pointer(), key);
    FILE *tool = popen(command, "r");
    int wrong = 0;
    for (int i = 0; i < 3; i++) {
        unsigned long found = 0;
        fscanf(tool, "%lu", &found);
        printf("%lx for %p\n", found, place);
        wrong |= found != (unsigned long)place;
    }
    exit(wrong);
}

int main(int count, char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, check, arguments);
    pthread_join(thread, NULL);
}
#endif
