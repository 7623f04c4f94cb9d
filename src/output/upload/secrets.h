// The secrets of a request, kept so that text from a server or a library can be logged safely.
#pragma once

#include "base/vec.h"

// Each word of the text counts as one. NULL is ignored.
void secrets_add(string_list *secrets, const char *text);
// A string to free: the text on one short line, with "***" for the secrets and for any credentials
// that follow "Basic " or "Bearer ".
char *secrets_hide(const string_list *secrets, const char *text);
