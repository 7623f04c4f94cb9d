#include "daemon/page.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "base/child_environment.h"
#include "base/clock.h"
#include "base/file.h"
#include "daemon/daemon_private.h"
#include "daemon/page_query.h"
#include "report/html.h"

// How soon a request notices that its turn has come, or that its client has gone.
#define CHECK_PERIOD (20 * MILLISECOND)
#define MAX_QUEUE_TIME (30 * SECOND)
#define MAX_QUERY_TIME (10 * MINUTE)
#define MAX_ANSWER_SIZE (16 * MIB)
#define READ_SIZE (64 * KIB)
// Ten digits are a time from 2001 to 2286 in seconds, and one of early 1970 in milliseconds.
#define FIRST_TIME_IN_SECONDS 1000000000ULL

void route_page(UNUSED const struct request *request, struct response *response)
{
    struct buffer *body = &response->body;
    FILE *out = open_memstream(&body->data, &body->size);
    if (!out)
        abort(); // out of memory, as in alloc.h
    write_live_page(out);
    fclose(out);
    body->capacity = body->size + 1;
    response->content_type = "text/html; charset=utf-8";
}

static int check_ranges(const struct page_query *query, struct error *error)
{
    const uint64_t times[] = {query->since, query->until, query->base_since, query->base_until};
    for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
        if (times[i] >= FIRST_TIME_IN_SECONDS && times[i] < 10 * FIRST_TIME_IN_SECONDS)
            return error_set(error, EINVAL,
                             "%" PRIu64 " looks like seconds, but times are in milliseconds",
                             times[i]);
    }
    if ((query->until && query->until <= query->since) ||
        (query->base_until && query->base_until <= query->base_since))
        return error_set(error, EINVAL, "a range must end after it starts");
    if (query->last && query->since)
        return error_set(error, EINVAL, "give only one of since and last");
    return 0;
}

// Checks the request's parameters, and adds them as flags.
static int add_flags(const struct request *request, string_list *command, struct error *error)
{
    struct page_query query = {0};
    int result = 0;
    for (const struct option_spec *option = PAGE_QUERY_OPTIONS; option->name && result == 0;
         option++) {
        const char *value = request_parameter(request, option->name);
        if (!value)
            continue;
        result = option_set(option, &query, value, error);
        if (result < 0)
            error_wrap(error, "%s", option->name);
        vec_push(command, xasprintf("--%s=%s", option->name, value));
    }
    if (result == 0)
        result = check_ranges(&query, error) ?: page_query_check(&query, error);
    options_free(PAGE_QUERY_OPTIONS, &query);
    return result;
}

// Returns a descriptor of the process's standard output.
static int start_query(char **command, pid_t *pid)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int output = ends[0];
    AUTO_CLOSE int input = ends[1];
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDOUT_FILENO);
    CLEANUP(string_list_free) string_list environment = {0};
    child_environment_fill(&environment, (const char *const[]){"TZ", NULL});
    int code = posix_spawn(pid, "/proc/self/exe", &actions, NULL, command, environment.items);
    return code ? -code : TAKE_FD(output);
}

// False if the client left, or the answer is too slow or too large.
static bool read_answer(const struct request *request, int fd, struct buffer *body)
{
    uint64_t deadline = clock_monotonic() + MAX_QUERY_TIME;
    while (request_wait(request, 0) && clock_monotonic() < deadline &&
           body->size < MAX_ANSWER_SIZE) {
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, CHECK_PERIOD / MILLISECOND) <= 0)
            continue;
        size_t before = body->size;
        ssize_t size = read(fd, buffer_extend(body, READ_SIZE), READ_SIZE);
        buffer_truncate(body, before + MAX(size, 0));
        if (size <= 0)
            return size == 0;
    }
    return false;
}

static void run_query(const struct request *request, char **command, struct response *response)
{
    pid_t pid = 0;
    AUTO_CLOSE int output = start_query(command, &pid);
    if (output < 0) {
        response_fail(response, 500, "cannot start the query: %s", strerror(-output));
        return;
    }
    bool is_whole = read_answer(request, output, &response->body);
    if (!is_whole)
        kill(pid, SIGKILL);
    int status = 0;
    if (waitpid(pid, &status, 0) < 0 || !is_whole || !WIFEXITED(status))
        response_fail(response, 500,
                      "this is more than the daemon can afford (choose a shorter range, or use "
                      "profd report)");
    else if (WEXITSTATUS(status))
        response_fail(response, WEXITSTATUS(status) == PAGE_EXIT_NOT_FOUND ? 404 : 500, "%s",
                      response->body.data);
}

static bool wait_for_turn(const struct request *request, struct daemon *daemon)
{
    uint64_t deadline = clock_monotonic() + MAX_QUEUE_TIME;
    while (atomic_exchange(&daemon->is_querying, true)) {
        uint64_t now = clock_monotonic();
        if (now > deadline || !request_wait(request, now + CHECK_PERIOD))
            return false;
    }
    return true;
}

static void end_turn(struct daemon *daemon)
{
    daemon->is_querying = false;
}

// One at a time, until its answer has been sent, so that many cost no more memory than one.
static void ask(const struct request *request, const char *question, struct response *response)
{
    struct daemon *daemon = request_daemon(request);
    CLEANUP(string_list_free) string_list command = {0};
    vec_push(&command, xstrdup("profd"));
    vec_push(&command, xstrdup("query"));
    struct error error;
    if (add_flags(request, &command, &error) < 0) {
        response_fail(response, 400, "%s", error.text);
        return;
    }
    vec_push(&command, xstrdup("--"));
    vec_push(&command, xstrdup(question));
    vec_push(&command, daemon_directory(daemon));
    vec_push(&command, daemon_host(daemon));
    vec_push(&command, NULL);
    if (!wait_for_turn(request, daemon)) {
        response_fail(response, 503, "another query is running (try again later)");
        return;
    }
    run_query(request, command.items, response);
    response->when_sent = end_turn;
}

void route_page_timeline(const struct request *request, struct response *response)
{
    response->content_type = "application/json";
    ask(request, "timeline", response);
}

void route_page_graph(const struct request *request, struct response *response)
{
    response->content_type = "application/json";
    ask(request, "graph", response);
}

void route_page_pprof(const struct request *request, struct response *response)
{
    response->content_type = "application/octet-stream";
    response->file_name = "profile.pb.gz";
    ask(request, "pprof", response);
}
