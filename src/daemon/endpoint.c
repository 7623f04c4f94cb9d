#include "daemon/endpoint.h"

#include <microhttpd.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "daemon/routes.h"

// Each costs a thread and some tens of KiB. Further ones are closed at once.
#define MAX_CONNECTIONS 64
#define IDLE_TIMEOUT_SECONDS 10

#define FUNCTIONS(X)                                                                               \
    X(MHD_lookup_connection_value)                                                                 \
    X(MHD_get_connection_values_n)                                                                 \
    X(MHD_get_connection_info)                                                                     \
    X(MHD_basic_auth_get_username_password)                                                        \
    X(MHD_free)                                                                                    \
    X(MHD_create_response_from_buffer_with_free_callback_cls)                                      \
    X(MHD_add_response_header)                                                                     \
    X(MHD_queue_response)                                                                          \
    X(MHD_destroy_response)                                                                        \
    X(MHD_start_daemon)                                                                            \
    X(MHD_stop_daemon)

// libmicrohttpd brings GnuTLS along, which costs a megabyte in each process.
struct microhttpd {
    FUNCTIONS(SHARED_LIBRARY_MEMBER)
};

struct endpoint {
    struct microhttpd http;
    struct daemon *daemon;
    struct MHD_Daemon *server;
    int cancellation; // an eventfd that stays readable once the endpoint is being stopped
};

struct request {
    const struct endpoint *endpoint;
    struct MHD_Connection *connection;
};

struct daemon *request_daemon(const struct request *request)
{
    return request->endpoint->daemon;
}

const char *request_parameter(const struct request *request, const char *name)
{
    const struct microhttpd *http = &request->endpoint->http;
    return http->MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

bool request_wait(const struct request *request, uint64_t deadline)
{
    const struct microhttpd *http = &request->endpoint->http;
    const union MHD_ConnectionInfo *client =
        http->MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    struct pollfd watched[] = {{request->endpoint->cancellation, POLLIN, 0},
                               {client->connect_fd, POLLRDHUP, 0}};
    do {
        if (poll(watched, ARRAY_SIZE(watched), clock_poll_timeout(deadline)) > 0)
            return false;
    } while (clock_monotonic() < deadline);
    return true;
}

void response_fail(struct response *response, unsigned status, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    AUTO_FREE char *printable = text_printable(text);
    buffer_free(&response->body);
    *response = (struct response){.status = status};
    buffer_printf(&response->body, "%s\n", printable);
}

static bool has_token(const struct request *request, const struct token *token)
{
    const struct microhttpd *http = &request->endpoint->http;
    const char *header =
        http->MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, "Authorization");
    if (header && strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
        return token_matches(token, header + strlen("Bearer "));
    char *password = NULL;
    char *user = http->MHD_basic_auth_get_username_password(request->connection, &password);
    bool matches = token_matches(token, password);
    http->MHD_free(user);
    http->MHD_free(password);
    return matches;
}

struct parameter_check {
    const struct request *request;
    const struct route *route;
    struct response *response;
};

static void refuse_unknown(const struct route *route, const char *name, struct response *response)
{
    AUTO_BUFFER known = {0};
    for (const char *const *each = route->parameters; each && *each; each++)
        buffer_printf(&known, "%s%s", known.size ? ", " : "only ", *each);
    if (!known.size)
        buffer_puts(&known, "none");
    if (route->advice)
        buffer_printf(&known, " (%s)", route->advice);
    response_fail(response, MHD_HTTP_BAD_REQUEST, "unknown parameter '%.80s': %s takes %s", name,
                  route->path, known.data);
}

static enum MHD_Result check_parameter(void *context, UNUSED enum MHD_ValueKind kind,
                                       const char *name, size_t name_size, const char *value,
                                       size_t value_size)
{
    const struct parameter_check *check = context;
    struct response *response = check->response;
    if (!name_size && !value) // a stray &
        return MHD_YES;
    const char *const *known = check->route->parameters;
    while (known && *known && !text_equal(*known, name))
        known++;
    if (strlen(name) != name_size || (value && strlen(value) != value_size))
        response_fail(response, MHD_HTTP_BAD_REQUEST, "the parameter '%.80s' holds a NUL", name);
    else if (!known || !*known)
        refuse_unknown(check->route, name, response);
    else if (!value)
        response_fail(response, MHD_HTTP_BAD_REQUEST, "the parameter '%s' has no value", name);
    // An equal one is no mistake: Parca and Alloy can send `seconds` once for each target of a job.
    else if (!text_equal(value, request_parameter(check->request, name)))
        response_fail(response, MHD_HTTP_BAD_REQUEST, "the parameter '%s' has two values", name);
    return response->status == MHD_HTTP_OK ? MHD_YES : MHD_NO;
}

// One that was ignored would make a profile pass for what the client asked. Health checkers and
// scrapers add parameters of their own, which cannot mislead.
static bool has_right_parameters(const struct request *request, const struct route *route,
                                 struct response *response)
{
    struct parameter_check check = {.request = request, .route = route, .response = response};
    request->endpoint->http.MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND,
                                                        check_parameter, &check);
    return response->status == MHD_HTTP_OK;
}

// The route, or NULL and a refusal.
static const struct route *admit(const struct request *request, const char *method,
                                 const char *path, struct response *response)
{
    const struct route *route = ROUTES;
    while (route->path && !text_equal(route->path, path))
        route++;
    struct token token = daemon_token(request_daemon(request));
    if (!route->path) {
        response_fail(response, MHD_HTTP_NOT_FOUND, "no such route; these exist:");
        for (route = ROUTES; route->path; route++)
            buffer_printf(&response->body, "%s\n", route->path);
    } else if (!text_equal(method, "GET") && !text_equal(method, "HEAD") &&
               !(route->takes_post && text_equal(method, "POST"))) {
        response_fail(response, MHD_HTTP_METHOD_NOT_ALLOWED, "use GET");
    } else if (route->needs_token && !*token.text) {
        response_fail(response, MHD_HTTP_FORBIDDEN,
                      "profiles are private (set listen-token-file to open this route)");
    } else if (route->needs_token && !has_token(request, &token)) {
        response_fail(response, MHD_HTTP_UNAUTHORIZED,
                      "send the token, as a bearer token or as the password of any user");
    } else if (!route->needs_token || has_right_parameters(request, route, response)) {
        return route;
    }
    return NULL;
}

struct delivery {
    char *body;
    struct daemon *daemon;
    void (*when_sent)(struct daemon *daemon);
};

static void end_delivery(void *context)
{
    AUTO_FREE struct delivery *delivery = context;
    free(delivery->body);
    if (delivery->when_sent)
        delivery->when_sent(delivery->daemon);
}

static enum MHD_Result send_response(const struct request *request, struct response *response)
{
    const struct microhttpd *http = &request->endpoint->http;
    size_t size = response->body.size;
    struct delivery *delivery = NEW(struct delivery);
    *delivery = (struct delivery){buffer_take(&response->body), request_daemon(request),
                                  response->when_sent};
    struct MHD_Response *reply = http->MHD_create_response_from_buffer_with_free_callback_cls(
        size, delivery->body, end_delivery, delivery);
    if (!reply) {
        end_delivery(delivery);
        return MHD_NO;
    }
    http->MHD_add_response_header(reply, "Content-Type",
                                  response->content_type ?: "text/plain; charset=utf-8");
    http->MHD_add_response_header(reply, "X-Content-Type-Options", "nosniff");
    http->MHD_add_response_header(reply, "Cache-Control", "no-store");
    if (response->file_name) {
        AUTO_FREE char *value = xasprintf("attachment; filename=\"%s\"", response->file_name);
        http->MHD_add_response_header(reply, "Content-Disposition", value);
    }
    // No client keeps a thread between requests.
    http->MHD_add_response_header(reply, "Connection", "close");
    // With this, `go tool pprof` shows the text of an error.
    if (response->status >= MHD_HTTP_BAD_REQUEST)
        http->MHD_add_response_header(reply, "X-Go-Pprof", "1");
    if (response->status == MHD_HTTP_UNAUTHORIZED)
        http->MHD_add_response_header(reply, "WWW-Authenticate", "Basic realm=\"profd\"");
    if (response->status == MHD_HTTP_METHOD_NOT_ALLOWED)
        http->MHD_add_response_header(reply, "Allow", "GET, HEAD");
    enum MHD_Result result = http->MHD_queue_response(request->connection, response->status, reply);
    http->MHD_destroy_response(reply);
    return result;
}

// Called for a request's headers and, until it is answered, for each piece of its body and its end.
static enum MHD_Result serve(void *endpoint, struct MHD_Connection *connection, const char *path,
                             const char *method, UNUSED const char *version,
                             UNUSED const char *body, size_t *body_size, void **state)
{
    if (*body_size) {
        *body_size = 0;
        return MHD_YES;
    }
    struct response response = {.status = MHD_HTTP_OK};
    struct request request = {endpoint, connection};
    const struct route *route = admit(&request, method, path, &response);
    // Closing on an unread body would reset the connection before the client has the answer.
    if (route && text_equal(method, "POST") && !*state) {
        *state = endpoint;
        return MHD_YES;
    }
    if (route)
        route->answer(&request, &response);
    return send_response(&request, &response);
}

static int load_library(struct endpoint *endpoint, struct error *error)
{
    static const char *const names[] = {FUNCTIONS(SHARED_LIBRARY_NAME) NULL};
    return shared_library_load("libmicrohttpd.so.12", "libmicrohttpd12", names, &endpoint->http,
                               error);
}

int endpoint_check(struct error *error)
{
    return load_library(&(struct endpoint){0}, error);
}

struct endpoint *endpoint_start(struct daemon *daemon, int listener, struct error *error)
{
    CLEANUP(endpoint_stopp) struct endpoint *endpoint = NEW(struct endpoint);
    AUTO_CLOSE int socket = listener;
    endpoint->daemon = daemon;
    endpoint->cancellation = eventfd(0, EFD_CLOEXEC);
    if (load_library(endpoint, error) < 0)
        return NULL;
    if (endpoint->cancellation >= 0)
        endpoint->server = endpoint->http.MHD_start_daemon(
            MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL,
            NULL, serve, endpoint, MHD_OPTION_LISTEN_SOCKET, TAKE_FD(socket),
            MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
            IDLE_TIMEOUT_SECONDS, MHD_OPTION_END);
    if (endpoint->server)
        return TAKE_PTR(endpoint);
    error_sys(error, errno, "cannot start the HTTP server");
    return NULL;
}

void endpoint_stop(struct endpoint *endpoint)
{
    if (endpoint->server) {
        eventfd_write(endpoint->cancellation, 1);
        endpoint->http.MHD_stop_daemon(endpoint->server);
    }
    closep(&endpoint->cancellation);
    free(endpoint);
}
