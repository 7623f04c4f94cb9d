// CAP_SYS_ADMIN is needed for only a few calls, so the daemon keeps it out of effect in between.
// Capabilities belong to a thread, and a new thread starts with its creator's.
#pragma once

#include "base/macros.h"

bool capability_is_effective(int capability);
// For good. Sets errno on failure.
bool capability_drop_all(void);

// Takes CAP_SYS_ADMIN out of effect, unless it stands in for a finer capability that is missing,
// and stops passing any capability on to programs. Call it before starting threads.
void capability_set_admin_aside(void);

// True if it was set aside, and is now in effect. Both keep errno.
bool capability_raise_admin(void);
void capability_restore_admin(const bool *was_raised);

// Takes the capabilities that override the permissions of files out of effect, and returns those
// that were in effect, to be put back.
uint32_t capability_drop_file_access(void);
void capability_restore_file_access(uint32_t dropped);

// Puts CAP_SYS_ADMIN in effect, if the thread holds it, until the end of the block.
#define ADMIN_SCOPE UNUSED CLEANUP(capability_restore_admin) bool raised_ = capability_raise_admin()
