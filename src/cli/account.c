#include "cli/account.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/capability.h"
#include "base/text.h"
#include "base/units.h"

int account_find(const char *text, struct account *account, struct error *error)
{
    const struct passwd *entry = getpwnam(text);
    uint64_t uid;
    if (!entry && parse_number(text, 0, UINT32_MAX - 1, &uid, NULL) == 0)
        entry = getpwuid(uid);
    if (!entry)
        return error_set(error, ENOENT, "there is no user '%.80s' (getent passwd lists them)",
                         text);
    *account = (struct account){
        .uid = entry->pw_uid,
        .gid = entry->pw_gid,
        .name = xstrdup(entry->pw_name),
        .home = xstrdup(entry->pw_dir),
        .shell = xstrdup(text_is_empty(entry->pw_shell) ? "/bin/sh" : entry->pw_shell),
    };
    return 0;
}

void account_free(struct account *account)
{
    free(account->name);
    free(account->home);
    free(account->shell);
}

static bool set_variables(const struct account *account)
{
    // These name places of the user who started profd.
    static const char *const personal[] = {"MAIL",          "XDG_CACHE_HOME",  "XDG_CONFIG_HOME",
                                           "XDG_DATA_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME"};
    for (size_t i = 0; i < ARRAY_SIZE(personal) && account->uid != getuid(); i++)
        unsetenv(personal[i]);
    return setenv("HOME", account->home, true) == 0 && setenv("SHELL", account->shell, true) == 0 &&
           setenv("USER", account->name, true) == 0 && setenv("LOGNAME", account->name, true) == 0;
}

int account_assume(const struct account *account)
{
    // A change of user clears capabilities only if it is from root, and never the inheritable ones.
    bool is_done = set_variables(account) && initgroups(account->name, account->gid) == 0 &&
                   setresgid(account->gid, account->gid, account->gid) == 0 &&
                   setresuid(account->uid, account->uid, account->uid) == 0 &&
                   capability_drop_all();
    return is_done ? 0 : -errno;
}
