// Whom a request goes to, and the credentials and headers that it carries.
#pragma once

#include "output/upload/libcurl.h"
#include "output/upload_settings.h"

struct destination {
    char *url;             // without credentials
    char *user, *password; // for basic authentication; NULL without a user
    string_list headers;
    string_list secrets;
};

// Reads the token file, so make a new one to notice a new token. `route` is added to the URL's
// path unless that already ends with it. `defaults` are headers that the settings may replace, and
// end with NULL. The destination must be freed even after an error.
int destination_init(struct destination *destination, const struct libcurl *curl,
                     const struct upload_settings *settings, const char *route,
                     const char *const *defaults, struct error *error);
void destination_free(struct destination *destination);
// Whether a URL has the destination's scheme, host and port.
bool destination_is_origin_of(const struct destination *destination, const char *url);
