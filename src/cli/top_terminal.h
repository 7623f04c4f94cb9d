// The terminal, taken over for a full-screen view.
#pragma once

#include <termios.h>

#include "base/buffer.h"

// Other keys are their own characters.
enum key {
    KEY_ESCAPE = 0x1b,
    KEY_UP = 0x100,
    KEY_DOWN,
    KEY_RIGHT,
    KEY_LEFT,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_HOME,
    KEY_END,
    KEY_UNKNOWN,
};

struct terminal {
    bool is_taken;
    struct termios saved;
};

struct screen_size {
    unsigned rows, columns;
};

// Whether standard input and output are a terminal that can be drawn on.
bool terminal_is_usable(void);
void terminal_take(struct terminal *terminal);
// Does nothing unless it is taken.
void terminal_release(struct terminal *terminal);
struct screen_size terminal_size(void);
// Takes one key off the front of what was typed, which must not be empty.
int terminal_next_key(const char **typed);
