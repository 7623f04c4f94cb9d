#include "worker/sandboxed/serve.h"

#include <malloc.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "worker/protocol/channel.h"
#include "worker/sandboxed/kinds.h"
#include "worker/sandboxed/sandbox.h"

#define MAX_REQUEST_SIZE (64 * MIB)

static void rest_if_idle(const struct worker_kind *kind, void *state)
{
    struct pollfd channel = {.fd = WORKER_CHANNEL_FD, .events = POLLIN};
    if (kind->rest && poll(&channel, 1, kind->idle_period / MILLISECOND) == 0) {
        kind->rest(state);
        malloc_trim(0);
    }
}

static void answer_requests(const struct worker_kind *kind)
{
    void *state = kind->start ? kind->start() : NULL;
    AUTO_BUFFER request = {0};
    AUTO_BUFFER reply = {0};
    do {
        int fd;
        rest_if_idle(kind, state);
        if (channel_receive(WORKER_CHANNEL_FD, &request, MAX_REQUEST_SIZE, &fd,
                            CHANNEL_NO_DEADLINE) < 0)
            return;
        buffer_truncate(&reply, 0);
        alarm(kind->time_limit);
        kind->answer(state, &request, fd, &reply);
        closep(&fd);
        alarm(0);
    } while (channel_send(WORKER_CHANNEL_FD, reply.data, reply.size, -1, CHANNEL_NO_DEADLINE) == 0);
}

int worker_serve(const char *kind_name, struct error *error)
{
    return worker_serve_kind(worker_kind_find(kind_name), error);
}

int worker_serve_kind(const struct worker_kind *kind, struct error *error)
{
    struct stat status;
    if (!kind || fstat(WORKER_CHANNEL_FD, &status) < 0 || !S_ISSOCK(status.st_mode))
        return error_set(error, EINVAL, "workers are started by profd itself");

    char name[16];
    snprintf(name, sizeof(name), "profd-%.9s", kind->name);
    prctl(PR_SET_NAME, name);
    closefrom(WORKER_CHANNEL_FD + 1);
    int result = sandbox_enter(kind->memory_limit, error);
    const char *greeting = result < 0 ? error->text : "";
    channel_send(WORKER_CHANNEL_FD, greeting, strlen(greeting), -1, CHANNEL_NO_DEADLINE);
    if (result == 0)
        answer_requests(kind);
    return result;
}
