#include "daemon/reload_socket.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/text.h"

const char *reload_socket_path(void)
{
    const char *path = getenv("PROFD_RELOAD_SOCKET");
    return text_is_empty(path) ? NULL : path;
}

static struct sockaddr_un address_of(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    text_copy(address.sun_path, sizeof(address.sun_path), path);
    return address;
}

int reload_socket_listen(const char *path, struct error *error)
{
    // systemd empties the folder whenever the service ends.
    struct sockaddr_un address = address_of(path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_sys(error, errno, "cannot listen on %s", path);
    return TAKE_FD(fd);
}

int reload_socket_accept(int listener)
{
    return listener < 0 ? -1 : accept4(listener, NULL, NULL, SOCK_CLOEXEC);
}

void reload_socket_answer(int request, bool has_reloaded)
{
    send(request, &(uint8_t){has_reloaded}, 1, MSG_NOSIGNAL);
}

int reload_socket_ask(const char *path, struct error *error)
{
    struct sockaddr_un address = address_of(path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        int result = error_sys(error, errno, "cannot reach the daemon at %s", path);
        error_cure(error, "restart it");
        return result;
    }
    uint8_t has_reloaded;
    if (TEMP_FAILURE_RETRY(read(fd, &has_reloaded, 1)) != 1)
        return error_set(error, ECONNRESET, "the daemon ended before it had reloaded");
    return has_reloaded;
}
