// A route is one function and one row in routes.c. All answer GET and HEAD.
#pragma once

#include "daemon/endpoint.h"

struct route {
    const char *path;
    void (*answer)(const struct request *request, struct response *response);
    const char *const *parameters; // ends with NULL; with `needs_token`, others are refused
    const char *advice;            // for one who sends another
    bool needs_token;              // as all that show profiles do
    bool takes_post;               // too; the body is ignored
};

// Ends with a row that has no path.
extern const struct route ROUTES[];

void route_metrics(const struct request *request, struct response *response);
