#include "runtime/unread.h"

static const struct unread_runtime unread[] = {
    {"scm_init_guile", "Guile", NULL},
    {"JSEvaluateScript", "JavaScriptCore", NULL},
    {"ijl_apply_generic", "Julia", "ENABLE_JITPROFILING=1 names its compiled code"},
    {"mono_jit_init", "Mono", "mono --jitmap names its compiled code"},
    {"J9_CreateJavaVM", "OpenJ9", "java -Xjit:perfTool names its compiled code"},
    {"zend_execute_scripts", "a PHP older than 7.4", NULL},
    {"pypy_main_startup", "PyPy", NULL},
    {"PyEval_EvalFrameEx", "a Python older than 3.9", NULL},
    {"Rf_eval", "R", NULL},
    {"Tcl_EvalObjEx", "Tcl", NULL},
};

void unread_runtimes_add_groups(struct buffer *groups)
{
    for (size_t i = 0; i < ARRAY_SIZE(unread); i++)
        buffer_printf(groups, "%s \n", unread[i].symbol);
}

void unread_runtime_examine(const struct elf_file *file, struct symbol_lookup *lookup)
{
    AUTO_BUFFER groups = {0};
    unread_runtimes_add_groups(&groups);
    AUTO_FREE struct symbol_match *match = symbol_match_find(file, groups.data);
    lookup->facts[0] = match ? match->group + 1 : 0;
}

const struct unread_runtime *unread_runtime_of(const struct symbol_lookup *lookup)
{
    size_t index = lookup->facts[0] - 1;
    return index < ARRAY_SIZE(unread) ? &unread[index] : NULL;
}
