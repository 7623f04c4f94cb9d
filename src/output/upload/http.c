#include "output/upload/http.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "output/upload/destination.h"
#include "output/upload/secrets.h"

#define CONNECT_TIMEOUT_SECONDS 10L
// For a server that accepts and never answers.
#define STALL_TIMEOUT_SECONDS 30L
// For one that answers drop by drop. A request of 1 MiB still fits at 32 kbit/s.
#define TOTAL_TIMEOUT_SECONDS 300L
// Of the headers and of the body: room for an error about each series of a request.
#define MAX_KEPT_SIZE (256 * KIB)
#define MAX_REDIRECTS 3

struct http {
    struct libcurl curl;
    const struct upload_settings *settings;
    const char *route;
    const char *const *headers;
    struct destination destination;
    // Made for the first request, as libcurl's descriptors would reach a command that profd starts.
    CURLM *multi;
    CURL *easy;
    char reason[CURL_ERROR_SIZE];
    _Atomic uint64_t deadline;
    int deadline_changed; // an eventfd
};

void http_response_free(struct http_response *response)
{
    buffer_free(&response->headers);
    buffer_free(&response->body);
    free(response->media_type);
    free(response->location);
    *response = (struct http_response){0};
}

char *http_find_header(const char *lines, const char *name)
{
    size_t length = strlen(name);
    while (!text_is_empty(lines)) {
        if (strncasecmp(lines, name, length) == 0 && lines[length] == ':') {
            const char *value = lines + length + 1;
            value += strspn(value, " \t");
            return xstrndup(value, strcspn(value, "\r\n"));
        }
        lines += strcspn(lines, "\n");
        lines += *lines != '\0';
    }
    return NULL;
}

static int renew_destination(struct http *http, struct error *error)
{
    destination_free(&http->destination);
    return destination_init(&http->destination, &http->curl, http->settings, http->route,
                            http->headers, error);
}

struct http *http_new(const struct upload_settings *settings, const char *route,
                      const char *const *headers, struct error *error)
{
    struct http *http = NEW(struct http);
    http->settings = settings;
    http->route = route;
    http->headers = headers;
    http->deadline = UINT64_MAX;
    http->deadline_changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int result = http->deadline_changed < 0 ? error_sys(error, errno, "cannot make an eventfd")
                                            : libcurl_load(&http->curl, error);
    if (result < 0 || renew_destination(http, error) < 0) {
        http_free(http);
        return NULL;
    }
    return http;
}

void http_free(struct http *http)
{
    if (http->easy)
        http->curl.easy_cleanup(http->easy);
    if (http->multi)
        http->curl.multi_cleanup(http->multi);
    destination_free(&http->destination);
    closep(&http->deadline_changed);
    free(http);
}

char *http_hide_secrets(const struct http *http, const char *text)
{
    return secrets_hide(&http->destination.secrets, text);
}

void http_set_deadline(struct http *http, uint64_t deadline)
{
    http->deadline = deadline;
    eventfd_write(http->deadline_changed, 1);
}

static size_t keep_start(char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *kept = context;
    buffer_append(kept, bytes, MIN(size * count, MAX_KEPT_SIZE - kept->size));
    return size * count;
}

static curl_socket_t open_socket(UNUSED void *context, UNUSED curlsocktype purpose,
                                 struct curl_sockaddr *address)
{
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

#define SET(option, value) http->curl.easy_setopt(http->easy, CURLOPT_##option, value)

static int make_handles(struct http *http, struct error *error)
{
    if (http->easy)
        return 0;
    http->multi = http->multi ?: http->curl.multi_init();
    http->easy = http->multi ? http->curl.easy_init() : NULL;
    if (!http->easy)
        return error_set(error, ENOMEM, "cannot start libcurl");
    SET(NOSIGNAL, 1L);
    SET(ERRORBUFFER, http->reason);
    SET(USERAGENT, "profd/" PROFD_VERSION);
    SET(OPENSOCKETFUNCTION, open_socket);
    SET(WRITEFUNCTION, keep_start);
    SET(HEADERFUNCTION, keep_start);
    SET(SUPPRESS_CONNECT_HEADERS, 1L);
    SET(CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    SET(LOW_SPEED_LIMIT, 1L);
    SET(LOW_SPEED_TIME, STALL_TIMEOUT_SECONDS);
    SET(TIMEOUT, TOTAL_TIMEOUT_SECONDS);
    SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
#if LIBCURL_VERSION_NUM >= 0x075700
    // Otherwise, giving up on a request waits for a name lookup that hangs.
    SET(QUICK_EXIT, 1L);
#endif
    if (http->settings->ca_file) {
        SET(CAINFO, http->settings->ca_file);
        SET(CAPATH, NULL);
    }
    SET(SSLCERT, http->settings->cert_file);
    SET(SSLKEY, http->settings->key_file);
    // Otherwise OpenSSL asks the terminal for the pass phrase of an encrypted key.
    SET(KEYPASSWD, "");
    return 0;
}

// CURLE_ABORTED_BY_CALLBACK stands for the deadline.
static CURLcode wait_for_end(struct http *http)
{
    for (;;) {
        int running, queued;
        if (clock_monotonic() >= http->deadline)
            return CURLE_ABORTED_BY_CALLBACK;
        if (http->curl.multi_perform(http->multi, &running) != CURLM_OK)
            return CURLE_FAILED_INIT;
        const CURLMsg *message = http->curl.multi_info_read(http->multi, &queued);
        if (message)
            return message->data.result;
        struct curl_waitfd changed = {.fd = http->deadline_changed, .events = CURL_WAIT_POLLIN};
        int timeout = clock_poll_timeout(http->deadline);
        if (http->curl.multi_poll(http->multi, &changed, 1, timeout, NULL) != CURLM_OK)
            return CURLE_FAILED_INIT;
        eventfd_t count;
        if (changed.revents)
            eventfd_read(http->deadline_changed, &count);
    }
}

static void read_response(struct http *http, struct http_response *response)
{
    curl_off_t seconds = 0;
    const char *type = NULL, *location = NULL;
    http->curl.easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &response->status);
    http->curl.easy_getinfo(http->easy, CURLINFO_RETRY_AFTER, &seconds);
    http->curl.easy_getinfo(http->easy, CURLINFO_CONTENT_TYPE, &type);
    http->curl.easy_getinfo(http->easy, CURLINFO_REDIRECT_URL, &location);
    response->retry_after = MIN(MAX(seconds, 0), INT32_MAX) * SECOND;
    response->media_type = text_is_empty(type) ? NULL : xstrndup(type, strcspn(type, "; \t"));
    response->location = location ? xstrdup(location) : NULL;
}

static CURLcode exchange(struct http *http, const char *url, struct http_response *response)
{
    SET(URL, url); // before the response goes, which may own the text
    http_response_free(response);
    buffer_puts(&response->headers, "");
    buffer_puts(&response->body, "");
    SET(HEADERDATA, &response->headers);
    SET(WRITEDATA, &response->body);
    http->reason[0] = '\0';
    if (http->curl.multi_add_handle(http->multi, http->easy) != CURLM_OK)
        return CURLE_FAILED_INIT;
    CURLcode code = wait_for_end(http);
    http->curl.multi_remove_handle(http->multi, http->easy);
    read_response(http, response);
    // A server may turn a request down and hang up without reading it all.
    return code != CURLE_ABORTED_BY_CALLBACK && response->status >= 300 ? CURLE_OK : code;
}

// The other redirects ask for a GET, and another origin must not see the secrets or the profile.
static bool may_follow(const struct http *http, const struct http_response *response)
{
    return (response->status == 307 || response->status == 308) && response->location &&
           destination_is_origin_of(&http->destination, response->location);
}

static int explain(const struct http *http, CURLcode code, struct error *error)
{
    AUTO_FREE char *reason =
        http_hide_secrets(http, *http->reason ? http->reason : http->curl.easy_strerror(code));
    switch (code) {
    case CURLE_OK:
        return 0;
    case CURLE_ABORTED_BY_CALLBACK:
        return error_set(error, ECANCELED, "there was no time left");
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
        return error_set(error, EACCES, "%s (for a private CA, set ca-file)", reason);
    case CURLE_SSL_CERTPROBLEM:
        return error_set(error, EACCES, "%s (check cert-file and key-file)", reason);
    default:
        return error_set(error, EIO, "%s", reason);
    }
}

int http_post(struct http *http, const void *body, size_t size, struct http_response *response,
              struct error *error)
{
    if (renew_destination(http, error) < 0)
        return -EACCES;
    int result = make_handles(http, error);
    if (result < 0)
        return result;

    struct curl_slist *headers = NULL;
    VEC_FOREACH (header, &http->destination.headers)
        headers = http->curl.slist_append(headers, *header) ?: headers;
    SET(HTTPHEADER, headers);
    SET(USERNAME, http->destination.user);
    SET(PASSWORD, http->destination.password);
    SET(POSTFIELDSIZE_LARGE, (curl_off_t)size);
    SET(POSTFIELDS, body);
    CURLcode code = exchange(http, http->destination.url, response);
    for (int i = 0; i < MAX_REDIRECTS && code == CURLE_OK && may_follow(http, response); i++)
        code = exchange(http, response->location, response);
    SET(HTTPHEADER, NULL);
    http->curl.slist_free_all(headers);
    return explain(http, code, error);
}
