#include "worker/client/debug_finder.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/thread.h"

// While this many searches are stuck, no more are started.
#define MAX_STUCK_SEARCHES 16

// Freed by the last of its owner and its searches.
struct debug_finder {
    pthread_mutex_t mutex;
    pthread_cond_t search_ended;
    unsigned references;
    string_list directories;
};

// Freed by the caller, or by its thread once the caller has given up.
struct search {
    struct debug_finder *finder;
    struct debug_place place;
    struct debug_query query;
    char *found_path;
    int fd;
    bool has_ended, is_abandoned;
};

struct debug_finder *debug_finder_new(const string_list *directories)
{
    struct debug_finder *finder = NEW(struct debug_finder);
    pthread_mutex_init(&finder->mutex, NULL);
    pthread_cond_init(&finder->search_ended, NULL);
    finder->references = 1;
    for (size_t i = 0; directories && i < directories->count; i++)
        vec_push(&finder->directories, xstrdup(directories->items[i]));
    return finder;
}

static void release_and_unlock(struct debug_finder *finder)
{
    bool is_last = --finder->references == 0;
    pthread_mutex_unlock(&finder->mutex);
    if (!is_last)
        return;
    string_list_free(&finder->directories);
    pthread_cond_destroy(&finder->search_ended);
    pthread_mutex_destroy(&finder->mutex);
    free(finder);
}

void debug_finder_free(struct debug_finder *finder)
{
    pthread_mutex_lock(&finder->mutex);
    release_and_unlock(finder);
}

static void search_free(struct search *search)
{
    closep(&search->fd);
    closep(&search->place.root);
    free(search->found_path);
    free((char *)search->place.path);
    free((char *)search->place.debug_path);
    free(search);
}

static void *run_search(void *argument)
{
    struct search *search = argument;
    struct debug_finder *finder = search->finder;
    search->fd = debug_search_next(&search->place, &search->query, &search->found_path);
    pthread_mutex_lock(&finder->mutex);
    bool is_abandoned = search->is_abandoned;
    search->has_ended = true;
    pthread_cond_signal(&finder->search_ended);
    release_and_unlock(finder);
    if (is_abandoned)
        search_free(search);
    return NULL;
}

int debug_finder_next(struct debug_finder *finder, const struct debug_place *place,
                      struct debug_query *query, char **path, uint64_t timeout,
                      const _Atomic uint64_t *deadline)
{
    struct search *search = NEW(struct search);
    *search = (struct search){.finder = finder, .place = *place, .query = *query, .fd = -1};
    search->place.directories = &finder->directories;
    search->place.root = place->root > 0 ? fcntl(place->root, F_DUPFD_CLOEXEC, 1) : -1;
    search->place.path = xstrdup(place->path ? place->path : "");
    search->place.debug_path = place->debug_path ? xstrdup(place->debug_path) : NULL;

    LOCK_SCOPE(&finder->mutex);
    pthread_t thread;
    if (finder->references > MAX_STUCK_SEARCHES ||
        thread_start(&thread, "debug-search", run_search, search, NULL) < 0) {
        search_free(search);
        return -ETIMEDOUT;
    }
    pthread_detach(thread);
    finder->references++;
    for (uint64_t start = clock_monotonic(); !search->has_ended;) {
        uint64_t now = clock_monotonic();
        if (now - start >= timeout || now >= *deadline) {
            search->is_abandoned = true;
            return -ETIMEDOUT;
        }
        condition_wait_until(&finder->search_ended, &finder->mutex, now + DEADLINE_CHECK_PERIOD);
    }
    int fd = TAKE_FD(search->fd);
    *query = search->query;
    *path = TAKE_PTR(search->found_path);
    search_free(search);
    return fd;
}

static void *run_close(void *fd)
{
    close((int)(intptr_t)fd);
    return NULL;
}

void debug_finder_close(int fd)
{
    pthread_t thread;
    if (fd < 0)
        return;
    if (thread_start(&thread, "debug-close", run_close, (void *)(intptr_t)fd, NULL) == 0)
        pthread_detach(thread);
    else
        close(fd);
}
