// Which module held a kernel address when it was sampled. The kernel sends no record when a module
// comes or goes, and gives its memory to the next one.
#pragma once

#include "base/vec.h"

#define MODULE_NAME_SIZE 64

struct kernel_module {
    char name[MODULE_NAME_SIZE];
    uint64_t start, size; // the size includes data, which may lie elsewhere
    uint32_t instance;    // differs each time that it is loaded
};
typedef VEC(struct kernel_module) kernel_module_list;

// Those that are loaded now, by address. Tests give another root than "".
kernel_module_list kernel_modules_list(const char *root);

// Belongs to the thread that reads samples.
struct module_watch;

struct module_watch *module_watch_new(const char *root);
void module_watch_free(struct module_watch *watch);
// Replaces an address by one that stands for that place in that very instance, if the module was
// there both before and after `time`, which is monotonic. Any other is returned as it is.
uint64_t module_watch_pin(struct module_watch *watch, uint64_t address, uint64_t time);
// Whether a module has had its first sample since the last call.
bool module_watch_take_news(struct module_watch *watch);

// Takes apart what module_watch_pin() gave. False for an address that it left alone.
bool module_pin_split(uint64_t pinned, uint32_t *instance, uint32_t *offset);
