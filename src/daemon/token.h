// The secret that guards the routes which show profiles.
#pragma once

#include "base/error.h"

#define TOKEN_MAX_LENGTH 1024

// Empty if there is none; then nothing matches.
struct token {
    char text[TOKEN_MAX_LENGTH + 1];
};

// Takes the file's one line, without the white space around it. The path may be NULL or "".
int token_read(const char *path, struct token *token, struct error *error);
// Takes as long wherever the two differ.
bool token_matches(const struct token *token, const char *offered);
