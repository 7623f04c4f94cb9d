#include "process/census.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "process/labeler.h"

#define CUT_NAME_LENGTH 15
// As much of the arguments as a sample has.
#define TITLE_BYTES 128
#define READ_TIMEOUT SECOND

struct office {
    struct inbox *inbox;
    struct errand_runner *errands;
    struct labeler *labeler;
    struct resident *answer; // of the errand; NULL if it hung
    bool is_answered;
};

static void read_start(pid_t pid, const char *file, char *out, size_t size)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/%s", pid, file);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    memset(out, 0, size);
    (void)!read(fd, out, size - 1);
}

static void read_programs(void *data)
{
    struct resident *resident = data;
    char comm[CUT_NAME_LENGTH + 1], exe[PATH_MAX] = "", title[TITLE_BYTES + 1];
    read_start(resident->pid, "comm", comm, sizeof(comm));
    comm[strcspn(comm, "\n")] = '\0';
    if (!*comm)
        return;
    vec_push(&resident->programs, xstrdup(comm));
    AUTO_FREE char *link = xasprintf("/proc/%d/exe", resident->pid);
    if (readlink(link, exe, sizeof(exe) - 1) > 0) {
        if (text_ends_with(exe, " (deleted)"))
            exe[strlen(exe) - strlen(" (deleted)")] = '\0';
        vec_push(&resident->programs, xstrdup(text_basename(exe)));
    }
    if (strlen(comm) < CUT_NAME_LENGTH)
        return;
    // A script's whole name is among the arguments, and so is a title.
    read_start(resident->pid, "cmdline", title, sizeof(title));
    const char *whole = memmem(title, TITLE_BYTES, comm, CUT_NAME_LENGTH);
    if (whole)
        vec_push(&resident->programs, xstrdup(whole));
}

static void discard(void *data)
{
    string_list_free(&((struct resident *)data)->programs);
    free(data);
}

static void take_answer(void *context, void *data)
{
    struct office *office = context;
    office->answer = data;
    office->is_answered = true;
}

static void await_letter(struct office *office)
{
    poll(&(struct pollfd){.fd = inbox_fd(office->inbox), .events = POLLIN}, 1,
         clock_poll_timeout(errand_runner_tend(office->errands)));
    inbox_deliver(office->inbox, NULL, NULL);
}

static struct process_labels *label(struct office *office, const struct resident *resident)
{
    struct label_subject subject = {.pid = resident->pid,
                                    .time = clock_monotonic(),
                                    .mount_namespace = resident->pid, // none is known to be shared
                                    .exe = "",
                                    .comm = resident->programs.items[0]};
    struct description found;
    while ((found = labeler_describe(office->labeler, &subject)).ticket) {
        process_labels_unref(found.labels);
        await_letter(office);
    }
    return found.labels;
}

static void visit(struct office *office, pid_t pid, census *residents)
{
    struct resident *asked = NEW(struct resident);
    asked->pid = pid;
    office->is_answered = false;
    errand_start(office->errands, &(struct errand){.run = read_programs,
                                                   .discard = discard,
                                                   .data = asked,
                                                   .done = take_answer,
                                                   .context = office,
                                                   .resource = pid,
                                                   .account = pid,
                                                   .timeout = READ_TIMEOUT});
    while (!office->is_answered)
        await_letter(office);
    AUTO_FREE struct resident *resident = office->answer;
    if (resident && resident->programs.count) {
        resident->labels = label(office, resident);
        vec_push(residents, *resident);
    }
}

int census_take(census *residents, const char *node, struct error *error)
{
    CLEANUP(closedirp) DIR *processes = opendir("/proc");
    if (!processes)
        return error_sys(error, errno, "cannot list the processes in /proc");
    struct office office = {.inbox = inbox_new(error)};
    if (!office.inbox)
        return -EMFILE;
    office.errands = errand_runner_new(office.inbox);
    office.labeler = labeler_new(office.errands, node);
    for (const struct dirent *entry; (entry = readdir(processes));) {
        uint64_t pid;
        if (parse_number(entry->d_name, 1, INT32_MAX, &pid, NULL) == 0 && (pid_t)pid != getpid())
            visit(&office, (pid_t)pid, residents);
    }
    errand_runner_close(office.errands);
    while (inbox_has_letters(office.inbox))
        inbox_deliver(office.inbox, NULL, NULL);
    errand_runner_free(office.errands);
    inbox_free(office.inbox);
    labeler_free(office.labeler);
    return 0;
}

void census_free(census *residents)
{
    VEC_FOREACH (resident, residents) {
        string_list_free(&resident->programs);
        process_labels_unref(resident->labels);
    }
    vec_free(residents);
}
