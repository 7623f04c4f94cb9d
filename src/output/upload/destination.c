#include "output/upload/destination.h"

#include "base/text.h"
#include "output/upload/secrets.h"

// Above the header limits of common servers.

static const char *const PROXY_VARIABLES[] = {"http_proxy", "https_proxy", "HTTPS_PROXY",
                                              "all_proxy", "ALL_PROXY"};

// A string to free, or NULL.
static char *url_part(const struct libcurl *curl, CURLU *url, CURLUPart part, unsigned flags)
{
    char *text = NULL;
    if (curl->url_get(url, part, &text, flags) != CURLUE_OK)
        return NULL;
    char *copy = xstrdup(text);
    curl->free(text);
    return copy;
}

static void add_route(const struct libcurl *curl, CURLU *url, const char *route)
{
    AUTO_FREE char *path = url_part(curl, url, CURLUPART_PATH, 0) ?: xstrdup("");
    while (text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    AUTO_FREE char *whole = xasprintf("%s%s", path, text_ends_with(path, route) ? "" : route);
    curl->url_set(url, CURLUPART_PATH, whole, 0);
}

static int take_url(struct destination *destination, const struct libcurl *curl, const char *text,
                    const char *route, struct error *error)
{
    CURLU *url = curl->url();
    if (url && curl->url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK) {
        destination->user = url_part(curl, url, CURLUPART_USER, CURLU_URLDECODE);
        destination->password = url_part(curl, url, CURLUPART_PASSWORD, CURLU_URLDECODE);
        curl->url_set(url, CURLUPART_USER, NULL, 0);
        curl->url_set(url, CURLUPART_PASSWORD, NULL, 0);
        if (*route)
            add_route(curl, url, route);
        destination->url = url_part(curl, url, CURLUPART_URL, CURLU_NO_DEFAULT_PORT);
        AUTO_FREE char *query = url_part(curl, url, CURLUPART_QUERY, 0);
        secrets_add(&destination->secrets, query);
    }
    curl->url_cleanup(url);
    if (!destination->url)
        return error_set(error, EINVAL, "the upload URL is malformed (check its host and port)");
    return 0;
}

static void add_unless_present(string_list *headers, const char *header)
{
    size_t length = strcspn(header, ":") + 1;
    VEC_FOREACH (present, headers) {
        if (strncasecmp(*present, header, length) == 0)
            return;
    }
    vec_push(headers, xstrdup(header));
}

static int take_token(struct destination *destination, const char *path, struct error *error)
{
    AUTO_FREE char *token = upload_read_token(path, error);
    if (!token)
        return -EINVAL;
    secrets_add(&destination->secrets, token);
    if (destination->user) {
        free(destination->password);
        destination->password = TAKE_PTR(token);
    } else {
        AUTO_FREE char *header =
            xasprintf("Authorization: Bearer %s", text_after(token, "Bearer ") ?: token);
        add_unless_present(&destination->headers, header);
    }
    return 0;
}

int destination_init(struct destination *destination, const struct libcurl *curl,
                     const struct upload_settings *settings, const char *route,
                     const char *const *defaults, struct error *error)
{
    *destination = (struct destination){0};
    int result = take_url(destination, curl, settings->url, route, error);
    if (result < 0)
        return result;
    secrets_add(&destination->secrets, destination->user);
    secrets_add(&destination->secrets, destination->password);
    // libcurl quotes a proxy's URL when it cannot parse it.
    for (size_t i = 0; i < ARRAY_SIZE(PROXY_VARIABLES); i++) {
        const char *proxy = getenv(PROXY_VARIABLES[i]);
        if (proxy && strchr(proxy, '@'))
            secrets_add(&destination->secrets, proxy);
    }
    VEC_FOREACH (header, &settings->headers) {
        vec_push(&destination->headers, xstrdup(*header));
        secrets_add(&destination->secrets, *header + strcspn(*header, ":") + 1);
    }
    for (; *defaults; defaults++)
        add_unless_present(&destination->headers, *defaults);
    // Waiting for "100 Continue" costs a round trip, or a second where it never comes.
    add_unless_present(&destination->headers, "Expect:");
    return settings->token_file ? take_token(destination, settings->token_file, error) : 0;
}

void destination_free(struct destination *destination)
{
    free(destination->url);
    free(destination->user);
    free(destination->password);
    string_list_free(&destination->headers);
    string_list_free(&destination->secrets);
    *destination = (struct destination){0};
}

bool destination_is_origin_of(const struct destination *destination, const char *url)
{
    const char *host = strchr(destination->url, '/') + 2;
    size_t through_slash = host - destination->url + strcspn(host, "/") + 1;
    return strncasecmp(destination->url, url, through_slash) == 0;
}
