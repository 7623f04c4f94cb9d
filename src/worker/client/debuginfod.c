#include "worker/client/debuginfod.h"

#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/child_environment.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "worker/client/debuginfod_option.h"

#define MAX_RUNNING 4
#define MAX_REMEMBERED 1024
// A server may have the file later.
#define RETRY_DELAY (10 * MINUTE)
// Used unless the environment has the variable.
#define DEFAULT_MAX_SIZE "2147483647"
#define DEFAULT_MAX_SECONDS "600"

// What libdebuginfod, libcurl and its TLS library read. The pattern leaves out DEBUGINFOD_URLS.
static const char *const download_variables[] = {
    "DEBUGINFOD_[!U]*", "CACHE_DIRECTORY", "XDG_CACHE_HOME", "HOME", "*_proxy",
    "*_PROXY",          "SSL_CERT_*",      "OPENSSL_*",      NULL,
};

struct download {
    struct build_id id;
    enum download_state state;
    pid_t pid;  // 0 unless it runs
    int output; // while it runs
    uint64_t ended;
    char *path;
};

struct debuginfod {
    string_list environment;
    VEC(struct download) downloads; // the oldest first
    size_t running;
    bool said_failure;
};

int debuginfod_check_url(const char *text, struct error *error)
{
    if ((text_after(text, "http://") || text_after(text, "https://")) && !strpbrk(text, " \t\n"))
        return 0;
    return error_set(error, EINVAL, "expected one URL that starts with http:// or https://");
}

struct debuginfod *debuginfod_new(const string_list *urls)
{
    struct debuginfod *client = NEW(struct debuginfod);
    AUTO_BUFFER setting = {0};
    buffer_puts(&setting, DEBUGINFOD_URLS_ENV_VAR "=");
    VEC_FOREACH (url, urls)
        buffer_printf(&setting, "%s ", *url);
    vec_push(&client->environment, buffer_take(&setting));
    child_environment_fill(&client->environment, download_variables);
    return client;
}

void debuginfod_free(struct debuginfod *client)
{
    VEC_FOREACH (download, &client->downloads) {
        if (download->pid) {
            kill(download->pid, SIGKILL);
            waitpid(download->pid, NULL, 0);
            close(download->output);
        }
        free(download->path);
    }
    vec_free(&client->downloads);
    string_list_free(&client->environment);
    free(client);
}

static void start(struct debuginfod *client, struct download *download)
{
    int ends[2];
    download->state = DOWNLOAD_FAILED;
    download->ended = clock_monotonic();
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return;
    char id[2 * MAX_BUILD_ID_SIZE + 1];
    text_hex(id, download->id.bytes, download->id.size);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    pid_t pid;
    if (posix_spawn(&pid, "/proc/self/exe", &actions, NULL, (char *[]){"profd", "fetch", id, NULL},
                    client->environment.items) == 0) {
        *download = (struct download){.id = download->id, .pid = pid, .output = TAKE_FD(ends[0])};
        client->running++;
    }
    posix_spawn_file_actions_destroy(&actions);
    closep(&ends[0]);
    close(ends[1]);
}

// The child prints a path, or why it failed, or nothing if no server has the file.
static void collect(struct debuginfod *client, struct download *download)
{
    int status = -1;
    if (waitpid(download->pid, &status, WNOHANG) == 0)
        return;
    AUTO_BUFFER said = {0};
    fd_read_all(download->output, PATH_MAX, &said);
    close(download->output);
    client->running--;
    download->pid = 0;
    download->ended = clock_monotonic();
    download->state = status == 0 && said.size ? DOWNLOAD_DONE : DOWNLOAD_FAILED;
    if (download->state == DOWNLOAD_DONE)
        download->path = buffer_take(&said);
    else if (said.size)
        log_once(&client->said_failure, "%s", said.data);
}

static struct download *find_or_add(struct debuginfod *client, const struct build_id *id)
{
    VEC_FOREACH (download, &client->downloads) {
        if (build_id_equal(&download->id, id))
            return download;
    }
    for (size_t i = 0; client->downloads.count >= MAX_REMEMBERED; i++) {
        if (!client->downloads.items[i].pid) {
            free(client->downloads.items[i].path);
            vec_splice(&client->downloads, i, 1, NULL, 0);
        }
    }
    vec_push(&client->downloads, (struct download){.id = *id});
    return &client->downloads.items[client->downloads.count - 1];
}

enum download_state debuginfod_poll(struct debuginfod *client, const struct build_id *id,
                                    const char **path)
{
    struct download *wanted = find_or_add(client, id);
    if (wanted->state == DOWNLOAD_FAILED && clock_monotonic() - wanted->ended > RETRY_DELAY)
        wanted->state = DOWNLOAD_PENDING;
    VEC_FOREACH (download, &client->downloads) {
        if (download->pid)
            collect(client, download);
        else if (download->state == DOWNLOAD_PENDING && client->running < MAX_RUNNING)
            start(client, download);
    }
    // The library removes files from its cache that have not been used for a week.
    if (wanted->state == DOWNLOAD_DONE && access(wanted->path, F_OK) < 0) {
        free(TAKE_PTR(wanted->path));
        wanted->state = DOWNLOAD_FAILED;
    }
    *path = wanted->path;
    return wanted->state;
}

#define FUNCTIONS(X) X(debuginfod_begin) X(debuginfod_find_debuginfo)

int debuginfod_fetch(const char *build_id, struct error *error)
{
    setenv(DEBUGINFOD_MAXSIZE_ENV_VAR, DEFAULT_MAX_SIZE, false);
    setenv(DEBUGINFOD_MAXTIME_ENV_VAR, DEFAULT_MAX_SECONDS, false);
    // systemd sets this for a service that has a cache.
    const char *cache = getenv("CACHE_DIRECTORY");
    if (cache)
        setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, cache, false);
    static const char *const names[] = {FUNCTIONS(SHARED_LIBRARY_NAME) NULL};
    struct {
        FUNCTIONS(SHARED_LIBRARY_MEMBER)
    } library;
    if (shared_library_load(DEBUGINFOD_SONAME, "libdebuginfod1", names, &library, error) < 0)
        return -ELIBACC;
    debuginfod_client *session = library.debuginfod_begin();
    if (!session)
        return error_set(error, ENOMEM, "cannot start libdebuginfod");
    AUTO_FREE char *path = NULL;
    int fd = library.debuginfod_find_debuginfo(session, (const unsigned char *)build_id, 0, &path);
    if (fd < 0 && fd != -ENOENT)
        return error_set(error, -fd,
                         "cannot download from debuginfod: %s (check the URL, and that "
                         "DEBUGINFOD_CACHE_PATH or ~/.cache is writable)",
                         strerror(-fd));
    return fd < 0 ? 0 : fd_write_all(STDOUT_FILENO, path, strlen(path));
}
