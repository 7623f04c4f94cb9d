#include "output/upload/libcurl.h"

#include "base/shared_library.h"

#define NAME(name) "curl_" #name,

int libcurl_load(struct libcurl *curl, struct error *error)
{
    static const char *const names[] = {LIBCURL_FUNCTIONS(NAME) NULL};
    if (shared_library_load("libcurl.so.4", "libcurl4", names, curl, error) < 0)
        return -ENOENT;
    CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return error_set(error, EIO, "cannot start libcurl: %s", curl->easy_strerror(code));
    return 0;
}
