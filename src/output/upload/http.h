// POSTs to one destination, over a connection that is kept open. It belongs to one thread.
#pragma once

#include "base/buffer.h"
#include "output/upload_settings.h"

struct http;

struct http_response {
    long status;
    uint64_t retry_after;  // 0 if the server names no time
    struct buffer headers; // their lines, trailers too
    struct buffer body;    // its start, if it is long
    char *media_type;      // without parameters; NULL if the server names none
    char *location;        // of a redirect that was not followed
};

void http_response_free(struct http_response *response);
// A string to free, or NULL: the value of a header among such lines.
char *http_find_header(const char *lines, const char *name);

// Borrows its arguments, which are as for destination_init(). The settings are a copy's, in which
// no text is empty.
struct http *http_new(const struct upload_settings *settings, const char *route,
                      const char *const *headers, struct error *error);
void http_free(struct http *http);

// 0 if the server answered, whatever it said; -EACCES if the fault lies in the credentials or the
// certificates; -ECANCELED past the deadline; another error if the network failed.
int http_post(struct http *http, const void *body, size_t size, struct http_response *response,
              struct error *error);
// As secrets_hide(), with the secrets of the latest request.
char *http_hide_secrets(const struct http *http, const char *text);
// Any thread may call this. It ends the request under way, and all later ones, at a monotonic time.
void http_set_deadline(struct http *http, uint64_t deadline);
