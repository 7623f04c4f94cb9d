#include "output/upload/libcurl.h"

#include <dlfcn.h>

#define SONAME "libcurl.so.4"

int libcurl_load(struct libcurl *curl, struct error *error)
{
    void *library = dlopen(SONAME, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(error, ENOENT, "cannot upload: %s (install libcurl4)", dlerror());

    bool is_complete = true;
#define LOAD(name) is_complete &= (curl->name = dlsym(library, "curl_" #name)) != NULL;
    LIBCURL_FUNCTIONS(LOAD)
#undef LOAD
    if (!is_complete)
        return error_set(error, ENOSYS, "cannot upload: " SONAME " is too old (7.66 is needed)");

    CURLcode code = curl->global_init(CURL_GLOBAL_DEFAULT);
    if (code != CURLE_OK)
        return error_set(error, EIO, "cannot start libcurl: %s", curl->easy_strerror(code));
    return 0;
}
