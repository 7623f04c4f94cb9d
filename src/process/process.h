// The processes that profd follows, each as it was at the time of the event in hand. Changes must
// be applied in time order. A table belongs to one thread.
#pragma once

#include "process/address_space.h"
#include "process/snapshot.h"

struct process {
    pid_t pid, parent;
    pid_t thread;             // the one that was sampled last, so likely alive
    uint32_t mount_namespace; // 0 until it is sampled
    struct address_space *space;
    struct backing *exe;   // may be NULL
    uint64_t start_stack;  // as its samples give it; 0 until it is sampled
    uint64_t forked_at;    // 0 if it was running before, or has run exec since
    uint64_t next_reading; // of /proc, at the earliest
    uint32_t file_changes; // grows whenever a file is mapped
    bool is_complete;      // all its mappings are known
    bool leader_has_exited, may_have_exited;
    uint64_t gone_at;

    // A consumer's notes on this program in this process; exec and exit drop them.
    void *notes;
};

struct process_table;

struct process_table *process_table_new(void (*free_notes)(void *notes));
void process_table_free(struct process_table *table);

struct process *process_table_find(const struct process_table *table, pid_t pid);
// Adds an incomplete process if there is none.
struct process *process_table_get(struct process_table *table, pid_t pid);
size_t process_table_count(const struct process_table *table);
// This has a bound, past which the largest processes become incomplete.
size_t process_table_mapping_memory(const struct process_table *table);

void process_table_fork(struct process_table *table, pid_t pid, pid_t parent, uint64_t time);
void process_table_exec(struct process_table *table, pid_t pid);
void process_table_map(struct process_table *table, pid_t pid, const struct maps_entry *entry,
                       uint64_t time);
void process_table_exit(struct process_table *table, pid_t pid);
// Some changes were missed, so no mapping can be trusted until it has been read again.
void process_table_distrust(struct process_table *table);
// Forgets what the process ran; it was replaced without a record of that.
void process_table_reset(struct process_table *table, struct process *process);

// Adds a snapshot's mappings to a process. Empty entries are passed over.
void process_table_adopt(struct process_table *table, struct process *process,
                         const struct snapshot *snapshot);
// Drops the processes that were gone by `settled`, before which no more samples will come.
void process_table_sweep(struct process_table *table, uint64_t settled);
