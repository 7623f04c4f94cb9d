#include "cli/top_terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>

#include "base/file.h"
#include "base/text.h"

// The alternate screen, without a cursor, and without wrapping, as wide characters would overrun.
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

bool terminal_is_usable(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

void terminal_take(struct terminal *terminal)
{
    if (terminal->is_taken || tcgetattr(STDIN_FILENO, &terminal->saved) < 0)
        return;
    struct termios keys = terminal->saved;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    fd_write_all(STDOUT_FILENO, ENTER_SCREEN, strlen(ENTER_SCREEN));
    terminal->is_taken = true;
}

void terminal_release(struct terminal *terminal)
{
    if (!terminal->is_taken)
        return;
    fd_write_all(STDOUT_FILENO, LEAVE_SCREEN, strlen(LEAVE_SCREEN));
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &terminal->saved);
    terminal->is_taken = false;
}

struct screen_size terminal_size(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct screen_size){size.ws_row ? size.ws_row : 24, size.ws_col ? size.ws_col : 80};
}

int terminal_next_key(const char **typed)
{
    static const struct {
        const char *ending;
        enum key key;
    } sequences[] = {{"A", KEY_UP},       {"B", KEY_DOWN},       {"C", KEY_RIGHT}, {"D", KEY_LEFT},
                     {"5~", KEY_PAGE_UP}, {"6~", KEY_PAGE_DOWN}, {"H", KEY_HOME},  {"1~", KEY_HOME},
                     {"F", KEY_END},      {"4~", KEY_END}};
    const char *ending = text_after(*typed, "\033[") ?: text_after(*typed, "\033O");
    if (!ending)
        return (uint8_t) * (*typed)++;
    *typed = ending + strspn(ending, "0123456789;");
    *typed += **typed != '\0';
    for (size_t i = 0; i < ARRAY_SIZE(sequences); i++) {
        if (text_after(ending, sequences[i].ending))
            return sequences[i].key;
    }
    return KEY_UNKNOWN;
}
