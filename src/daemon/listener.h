// The `listen` setting, and the socket that it names.
#pragma once

#include "base/error.h"

bool listener_is_off(const char *address);
// "off", "HOST:PORT" or "[IPV6]:PORT".
int listener_check(const char *address, struct error *error);
// A listening socket. Port 0 takes any free one.
int listener_open(const char *address, struct error *error);
// A string to free: "HOST:PORT" as the socket is bound.
char *listener_describe(int fd);
