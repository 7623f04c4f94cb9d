// Sends packets to itself over loopback for a number of seconds, and never reads them.
#include <arpa/inet.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *address = (struct sockaddr *)&own;
    socklen_t size = sizeof(own);
    if (argc < 2 || bind(fd, address, size) != 0 || getsockname(fd, address, &size) != 0)
        return 1;
    for (time_t end = time(NULL) + atoi(argv[1]); time(NULL) < end;)
        sendto(fd, "", 1, 0, address, size);
    return 0;
}
