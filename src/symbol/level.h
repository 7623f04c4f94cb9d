#pragma once

// How much a profile says about its addresses.
enum symbols_level {
    SYMBOLS_FULL,  // names, source lines and inlined calls
    SYMBOLS_NAMES, // the names of physical functions
    SYMBOLS_NONE,  // mappings and addresses
};

#define SYMBOLS_LEVEL_NAMES ((const char *const[]){"full", "names", "none", NULL})
