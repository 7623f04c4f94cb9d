// One running JVM, as it was at the time of the sample in hand. What has been read from it is kept
// under a bound, and read again when the JVM may have used the same memory for something else.
#pragma once

#include "runtime/hotspot/blob.h"
#include "runtime/hotspot/method.h"
#include "runtime/target.h"

struct jvm;

struct jvm *jvm_new(const uint64_t symbols[JVM_SYMBOL_COUNT], const struct arch *arch);
void jvm_free(struct jvm *jvm);
// As a runtime's `memory` and `forget`.
size_t jvm_memory(const struct jvm *jvm);
void jvm_forget(struct jvm *jvm);

// Comes before the calls below, which need JVM_READY. Samples must come in time order.
enum jvm_status jvm_begin_sample(struct jvm *jvm, struct target *target, uint64_t time);
const uint64_t *jvm_symbols(const struct jvm *jvm);
// Its version is set even for an unsupported JVM, if that tells it.
const struct jvm_layout *jvm_layout(const struct jvm *jvm);
const struct jvm_cpu *jvm_cpu(const struct jvm *jvm);
const struct code_map *jvm_code_map(const struct jvm *jvm);
// NULL outside the interpreter's entries and exits.
const struct frame_edge *jvm_interpreter_edge(const struct jvm *jvm, uint64_t address);

// The blob at an address, or NULL. It holds until the next call. Unless it `is_proven`, another may
// have been there at the sample. An address that `may_be_stale` finds only compiled methods.
const struct blob *jvm_blob(struct jvm *jvm, uint64_t address, bool may_be_stale);
// Where an ordinary call from compiled Java returns to, with the whole frame on the stack.
struct return_site {
    uint64_t address;
    struct blob *blob;
    uint32_t scope;
    uint32_t generation; // the cache's
};

// NULL for any other address. As jvm_blob(), but much quicker for one that was met before.
const struct return_site *jvm_return_site(struct jvm *jvm, uint64_t address);
// For an address in a proven blob, as inlining_question_answer(). The name holds until
// the next call, and no blob outlasts this one.
const char *jvm_shared_time(struct jvm *jvm, uint64_t address);
// What the instruction before a return address calls, or 0 unless that is a fixed address.
uint64_t jvm_call_target(struct jvm *jvm, uint64_t return_address);

// While this stays the same and is not 0, so does what jvm_method() has given.
uint64_t jvm_method_epoch(const struct jvm *jvm);
// NULL unless the method has been loaded and is proven. It holds until the next load or sample.
struct java_method *jvm_method(struct jvm *jvm, uint64_t address);
// Asks for a method. Returns false if there is no need to.
bool jvm_want_method(struct jvm *jvm, uint64_t address);
// Reads all that have been asked for, in one round trip.
void jvm_load_methods(struct jvm *jvm);
