// How `profd reload` asks the daemon to read its settings again, and learns whether that worked. A
// connection is the request, and one byte the answer. The unit gives both the socket's path.
#pragma once

#include "base/error.h"

// NULL outside the unit.
const char *reload_socket_path(void);

// Returns a descriptor that becomes readable with a request.
int reload_socket_listen(const char *path, struct error *error);
// Returns a request, to be answered and closed; or -1 if none waits.
int reload_socket_accept(int listener);
void reload_socket_answer(int request, bool has_reloaded);

// Waits for the answer. Returns 1 if the new settings are in force, and 0 if the old ones stay.
int reload_socket_ask(const char *path, struct error *error);
