// Symbols as people read them.
#pragma once

// Longer names are cut or left mangled; nobody reads them, and they swell profiles.
#define MAX_NAME_LENGTH 4096

// A string to free: C++ without parameters, Rust without hashes, and any name without the suffix
// that marks a compiler's copy of a function (".isra.0", ".cold"). NULL if there is nothing to do.
char *demangle(const char *symbol);
