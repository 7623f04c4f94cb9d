// The HTTP server. Each connection has a thread of its own, so a route may block.
#pragma once

#include "base/buffer.h"
#include "daemon/status.h"

struct endpoint;

// Fails if the library that serves HTTP is missing.
int endpoint_check(struct error *error);
// Takes the listening socket over.
struct endpoint *endpoint_start(struct daemon *daemon, int listener, struct error *error);
// Cancels the requests under way, waits for them, and frees the endpoint.
void endpoint_stop(struct endpoint *endpoint);
DEFINE_CLEANUP(struct endpoint *, endpoint_stop)

struct request;

struct daemon *request_daemon(const struct request *request);
// A parameter of the query, decoded, or NULL.
const char *request_parameter(const struct request *request, const char *name);
// Sleeps until a monotonic deadline. False as soon as the client has gone or the endpoint is being
// freed; a route that works for long asks now and then, with a deadline of 0.
bool request_wait(const struct request *request, uint64_t deadline);

// It starts as 200, plain text and empty.
struct response {
    unsigned status;
    const char *content_type;
    const char *file_name; // makes it a download
    struct buffer body;
    void (*when_sent)(struct daemon *daemon); // or given up on; the body is freed by then
};

// Replaces the response by one line of plain text.
void response_fail(struct response *response, unsigned status, const char *format, ...)
    PRINTF_LIKE(3, 4);
