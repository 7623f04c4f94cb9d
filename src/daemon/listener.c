#include "daemon/listener.h"

#include <netdb.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

bool listener_is_off(const char *address)
{
    return !*address || !strcasecmp(address, "off") || !strcasecmp(address, "false") ||
           !strcasecmp(address, "no");
}

// The host, to free, or NULL.
static char *split(const char *address, const char **port)
{
    const char *colon = strrchr(address, ':');
    uint64_t number;
    if (!colon || colon == address || parse_number(colon + 1, 0, UINT16_MAX, &number, NULL) < 0)
        return NULL;
    *port = colon + 1;
    if (*address == '[' && colon[-1] == ']')
        return xstrndup(address + 1, colon - address - 2);
    size_t length = colon - address;
    return strcspn(address, ":/ []") == length ? xstrndup(address, length) : NULL;
}

int listener_check(const char *address, struct error *error)
{
    const char *port;
    AUTO_FREE char *host = split(address, &port);
    if (host || listener_is_off(address))
        return 0;
    return error_set(error, EINVAL,
                     "'%.80s' is neither off nor HOST:PORT (write 127.0.0.1:9466 for this host "
                     "alone, or 0.0.0.0:9466 for all)",
                     address);
}

int listener_open(const char *address, struct error *error)
{
    const char *port = NULL;
    AUTO_FREE char *host = split(address, &port);
    CLEANUP(freeaddrinfop) struct addrinfo *found = NULL;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int code = getaddrinfo(host, port, &hints, &found);
    if (code)
        return error_set(error, EINVAL, "cannot listen on %s: %s", address, gai_strerror(code));

    // "localhost" often resolves to ::1 first, while most clients try 127.0.0.1.
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    AUTO_CLOSE int fd = socket(chosen->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    // One setting then serves all addresses, also where the kernel has no IPv6.
    if (fd < 0 && errno == EAFNOSUPPORT && text_equal(host, "::")) {
        AUTO_FREE char *all_ipv4 = xasprintf("0.0.0.0:%s", port);
        return listener_open(all_ipv4, error);
    }
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, chosen->ai_addr, chosen->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        int result = error_sys(error, errno, "cannot listen on %s", address);
        error_cure(error, "choose another address, with a free port above 1023");
        return result;
    }
    return TAKE_FD(fd);
}

char *listener_describe(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof(address);
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf(address.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}
