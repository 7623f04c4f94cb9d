#include "process/conmon.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

// The oldest process of a cgroup is the container's first, or a few forks from it.
#define MAX_ANCESTORS 16
#define MAX_PROC_FILE_SIZE (64 * KIB)

// 0 if there is none. A stat file begins with "PID (NAME) STATE PARENT".
static pid_t find_conmon(const char *root, pid_t pid)
{
    for (int i = 0; i < MAX_ANCESTORS && pid > 1; i++) {
        AUTO_FREE char *path = xasprintf("%s/proc/%d/stat", root, pid);
        AUTO_BUFFER text = {0};
        if (file_read_all(AT_FDCWD, path, MAX_PROC_FILE_SIZE, &text) < 0 || !text.size)
            break;
        if (strstr(text.data, " (conmon) "))
            return pid;
        const char *name_end = strrchr(text.data, ')');
        if (!name_end || strlen(name_end) < strlen(") S "))
            break;
        pid = (pid_t)strtol(name_end + strlen(") S "), NULL, 10);
    }
    return 0;
}

static const char *value_of(const struct buffer *arguments, const char *flag)
{
    const char *previous = NULL;
    for (size_t at = 0; at < arguments->size; at += strlen(previous) + 1) {
        if (text_equal(previous, flag))
            return arguments->data + at;
        previous = arguments->data + at;
    }
    return "";
}

void conmon_label(const char *root, pid_t member, const char *container_id, label_list *labels)
{
    pid_t conmon = find_conmon(root, member);
    if (!conmon)
        return;
    AUTO_FREE char *path = xasprintf("%s/proc/%d/cmdline", root, conmon);
    AUTO_BUFFER arguments = {0};
    file_read_all(AT_FDCWD, path, MAX_PROC_FILE_SIZE, &arguments);
    if (text_equal(value_of(&arguments, "-c"), container_id))
        label_list_set_name(labels, CONTAINER_LABEL, value_of(&arguments, "-n"));
}
