// The processes that profd follows, each as it was at the time of the event in hand. Changes must
// be applied in time order. A table belongs to one thread.
#pragma once

#include "process/address_space.h"
#include "process/snapshot.h"

// One program in one process. Exec makes a new one, and the old one lasts while it is held.
struct process {
    pid_t pid, parent;
    pid_t thread;             // the one that was sampled last, so likely alive
    uint32_t mount_namespace; // 0 until it is sampled
    uint64_t cgroup_id;       // the same
    uint64_t start_stack;     // the same
    struct address_space *space;
    struct backing *exe;  // may be NULL
    uint64_t began_at;    // 0 if it was running before
    uint64_t replaced_at; // 0 while the PID stands for it
    bool was_forked;      // and has not run exec
    bool is_complete;     // all its mappings are known
    bool leader_has_exited, may_have_exited;
    uint64_t gone_at;
    uint64_t forgotten_at; // when its mappings were last dropped
    uint64_t reading;      // the ticket of a reading of /proc that is under way, or 0
    uint64_t opening;      // the same for one of its files
    uint64_t next_reading; // at the earliest
    struct debt copying;   // of mappings that changed while they were shared

    // Only a reading of /proc tells moved code from a JIT's.
    uint64_t moved_at;   // when it may last have moved some, or 0
    uint64_t read_for;   // the time of the sample for which it was last read
    unsigned move_hints; // how many more hints of a move are followed up
    bool moves_code;     // it has put memory in the place of a file's code
    struct debt rereading;

    // See process_table_note_loss().
    uint32_t generation;           // of its last sample, or 0
    uint64_t checked_at;           // no loss that ended by then has made its mappings wrong
    uint64_t doubted_until;        // before this, only what agrees with `doubted` is certain
    struct address_space *doubted; // its mappings from before a loss
    uint64_t doubted_since;        // for an earlier loss, those are gone

    struct process_table *table;
    unsigned references;

    // A consumer's notes, which go with it.
    void *notes;
};

struct process_table;

struct process_table *process_table_new(void (*free_notes)(void *notes));
// No process may be held any more.
void process_table_free(struct process_table *table);

struct process *process_ref(struct process *process);
void process_unref(struct process *process);

struct process *process_table_find(const struct process_table *table, pid_t pid);
// Adds an incomplete process if there is none.
struct process *process_table_get(struct process_table *table, pid_t pid);
size_t process_table_count(const struct process_table *table);
// This has a bound, past which the largest processes become incomplete.
size_t process_table_mapping_memory(const struct process_table *table);

void process_table_fork(struct process_table *table, pid_t pid, pid_t parent, uint64_t time);
void process_table_exec(struct process_table *table, pid_t pid, uint64_t time);
void process_table_map(struct process_table *table, pid_t pid, const struct maps_entry *entry,
                       uint64_t time);
void process_table_exit(struct process_table *table, pid_t pid);
// Changes were missed at some unknown time, so all mappings are dropped.
void process_table_distrust(struct process_table *table, uint64_t time);
// Changes were missed from `time`, which is the present, until `until`. No mapping is dropped yet:
// each process is checked at its next sample.
void process_table_note_loss(struct process_table *table, uint64_t time, uint64_t until);
// Whether a loss began after `from`, and by `to`.
bool process_table_lost_between(const struct process_table *table, uint64_t from, uint64_t to);
// For each sample. After a loss, it drops the mappings unless `generation` proves them unchanged.
void process_check(struct process *process, uint32_t generation, uint64_t time);
// For a sample from before `doubted_until`: whether a mapping was there before the loss too.
bool process_always_had(const struct process *process, const struct mapping *mapping,
                        uint64_t address, uint64_t time);
// Puts an unknown program in the place of the one that has the PID, and returns it.
struct process *process_table_replace(struct process_table *table, pid_t pid, uint64_t time);

// Adds a snapshot's mappings to a process. Empty entries are passed over.
void process_table_adopt(struct process_table *table, struct process *process,
                         const struct snapshot *snapshot);
// The same for an earlier state of its mappings.
void process_table_adopt_into(struct process_table *table, struct address_space **space,
                              const struct snapshot *snapshot);
// Drops the processes that were gone by `settled`, before which no more samples will come.
void process_table_sweep(struct process_table *table, uint64_t settled);
