// Whom a request goes to, and the credentials and headers that it carries.
#pragma once

#include "output/upload/libcurl.h"
#include "output/upload_settings.h"

struct endpoint {
    char *url;             // without credentials
    char *user, *password; // for basic authentication; NULL without a user
    string_list headers;
    string_list secrets;
};

// Reads the token file, so make a new one to notice a new token. `route` is added to the URL's
// path unless that already ends with it. `defaults` are headers that the settings may replace, and
// end with NULL. The endpoint must be freed even after an error.
int endpoint_init(struct endpoint *endpoint, const struct libcurl *curl,
                  const struct upload_settings *settings, const char *route,
                  const char *const *defaults, struct error *error);
void endpoint_free(struct endpoint *endpoint);
// Whether a URL has the endpoint's scheme, host and port.
bool endpoint_is_origin_of(const struct endpoint *endpoint, const char *url);
