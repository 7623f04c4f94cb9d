#include "recorder/program_match.h"

#include <fnmatch.h>

#include "base/text.h"

#define CUT_LENGTH (TASK_NAME_SIZE - 1)

// The last part of the path that exec was given, which for a script is the script's; or NULL.
static const char *exec_name_of(const struct sample_record *record)
{
    static const char ending[1 + STACK_END_SIZE] = {0};
    const char *start = record->stack_end;
    const char *end = start + sizeof(record->stack_end) - sizeof(ending), *name = end;
    if (!(record->flags & SAMPLE_HAS_STACK_END) || memcmp(end, ending, sizeof(ending)) != 0)
        return NULL;
    while (name > start && name[-1] && name[-1] != '/')
        name--;
    return name < end ? name : NULL;
}

static bool matches(const char *pattern, const char *name)
{
    return name && fnmatch(pattern, name, 0) == 0;
}

static bool starts_with(const char *name, const char *start)
{
    return name && text_after(name, start);
}

// Whether some name that begins with `comm` could match.
static bool may_match_uncut(const char *pattern, const char *comm)
{
    return strncmp(pattern, comm, MIN(strcspn(pattern, "*?[\\"), CUT_LENGTH)) == 0;
}

static void decide(struct program_match *match, const string_list *patterns, const char *exec_name,
                   bool is_kernel_thread)
{
    const struct backing *exe = match->exe;
    AUTO_FREE char *path = exe ? xstrndup(exe->path, backing_name_length(exe)) : NULL;
    const char *exe_name = path ? text_basename(path) : NULL, *comm = match->comm;
    bool is_cut =
        strlen(comm) == CUT_LENGTH && !starts_with(exec_name, comm) && !starts_with(exe_name, comm);
    bool is_in_doubt = is_cut && !exec_name && !is_kernel_thread;
    match->is_cut = is_cut;
    VEC_FOREACH (pattern, patterns) {
        match->is_final |= matches(*pattern, exec_name) || matches(*pattern, exe_name);
        match->matches |= match->is_final || matches(*pattern, comm);
        // Of a name that a process gave itself, the kernel has no more than the start.
        match->may_match |= (is_cut && text_after(*pattern, comm)) ||
                            (is_in_doubt && may_match_uncut(*pattern, comm));
    }
}

// Node's process.title, Perl's $0 and setproctitle() put the whole name in place of the arguments.
static bool title_matches(const string_list *patterns, const struct sample_record *record)
{
    const char *start = record->flags & SAMPLE_HAS_STACK_END
                            ? memmem(record->title, TITLE_SIZE, record->comm, CUT_LENGTH)
                            : NULL;
    if (!start)
        return false;
    AUTO_FREE char *title = xstrndup(start, record->title + TITLE_SIZE - start);
    VEC_FOREACH (pattern, patterns) {
        if (matches(*pattern, title))
            return true;
    }
    return false;
}

void program_match_update(struct program_match *match, const string_list *patterns,
                          const struct process *process, const struct sample_record *record)
{
    if (!patterns->count || match->is_final)
        return;
    const char *exec_name = exec_name_of(record);
    if (!match->is_decided || match->exe != process->exe ||
        strncmp(match->comm, record->comm, CUT_LENGTH) != 0 ||
        (exec_name && !match->had_exec_name)) {
        *match = (struct program_match){
            .is_decided = true, .had_exec_name = exec_name, .exe = process->exe};
        text_copy(match->comm, sizeof(match->comm), record->comm);
        decide(match, patterns, exec_name, record->flags & SAMPLE_KERNEL_THREAD);
    }
    // A title can change while `comm` stays.
    if (match->is_cut && !match->matches)
        match->matches = title_matches(patterns, record);
}
