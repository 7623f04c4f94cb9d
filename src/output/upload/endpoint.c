#include "output/upload/endpoint.h"

#include "base/secret_file.h"
#include "base/text.h"
#include "output/upload/secrets.h"

// Above the header limits of common servers.
#define MAX_TOKEN_SIZE (64 * KIB)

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

static int take_url(struct endpoint *endpoint, const struct libcurl *curl, const char *text,
                    const char *route, struct error *error)
{
    CURLU *url = curl->url();
    if (url && curl->url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK) {
        endpoint->user = url_part(curl, url, CURLUPART_USER, CURLU_URLDECODE);
        endpoint->password = url_part(curl, url, CURLUPART_PASSWORD, CURLU_URLDECODE);
        curl->url_set(url, CURLUPART_USER, NULL, 0);
        curl->url_set(url, CURLUPART_PASSWORD, NULL, 0);
        if (*route)
            add_route(curl, url, route);
        endpoint->url = url_part(curl, url, CURLUPART_URL, CURLU_NO_DEFAULT_PORT);
        AUTO_FREE char *query = url_part(curl, url, CURLUPART_QUERY, 0);
        secrets_add(&endpoint->secrets, query);
    }
    curl->url_cleanup(url);
    if (!endpoint->url)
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

static int take_token(struct endpoint *endpoint, const char *path, struct error *error)
{
    AUTO_FREE char *token = secret_file_read("token-file", path, MAX_TOKEN_SIZE, error);
    if (!token)
        return -EINVAL;
    secrets_add(&endpoint->secrets, token);
    if (endpoint->user) {
        free(endpoint->password);
        endpoint->password = TAKE_PTR(token);
    } else {
        AUTO_FREE char *header =
            xasprintf("Authorization: Bearer %s", text_after(token, "Bearer ") ?: token);
        add_unless_present(&endpoint->headers, header);
    }
    return 0;
}

int endpoint_init(struct endpoint *endpoint, const struct libcurl *curl,
                  const struct upload_settings *settings, const char *route,
                  const char *const *defaults, struct error *error)
{
    *endpoint = (struct endpoint){0};
    int result = take_url(endpoint, curl, settings->url, route, error);
    if (result < 0)
        return result;
    secrets_add(&endpoint->secrets, endpoint->user);
    secrets_add(&endpoint->secrets, endpoint->password);
    // libcurl quotes a proxy's URL when it cannot parse it.
    for (size_t i = 0; i < ARRAY_SIZE(PROXY_VARIABLES); i++) {
        const char *proxy = getenv(PROXY_VARIABLES[i]);
        if (proxy && strchr(proxy, '@'))
            secrets_add(&endpoint->secrets, proxy);
    }
    VEC_FOREACH (header, &settings->headers) {
        vec_push(&endpoint->headers, xstrdup(*header));
        secrets_add(&endpoint->secrets, *header + strcspn(*header, ":") + 1);
    }
    for (; *defaults; defaults++)
        add_unless_present(&endpoint->headers, *defaults);
    // Waiting for "100 Continue" costs a round trip, or a second where it never comes.
    add_unless_present(&endpoint->headers, "Expect:");
    return settings->token_file ? take_token(endpoint, settings->token_file, error) : 0;
}

void endpoint_free(struct endpoint *endpoint)
{
    free(endpoint->url);
    free(endpoint->user);
    free(endpoint->password);
    string_list_free(&endpoint->headers);
    string_list_free(&endpoint->secrets);
    *endpoint = (struct endpoint){0};
}

bool endpoint_is_origin_of(const struct endpoint *endpoint, const char *url)
{
    const char *host = strchr(endpoint->url, '/') + 2;
    size_t through_slash = host - endpoint->url + strcspn(host, "/") + 1;
    return strncasecmp(endpoint->url, url, through_slash) == 0;
}
