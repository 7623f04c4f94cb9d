#include "report/wait_frames.h"

#include <ctype.h>

#include "base/text.h"

// No table needs more of a name or path, and a crafted one could be huge.
#define MAX_TEXT_LENGTH 511
// Some 20,000 frames. It starts over when it is full.
#define MAX_CACHE_MEMORY (2 * MIB)

const struct reason REASONS[REASON_COUNT] = {
    [REASON_LOCK] = {"lock", .idleness = IDLE_NEVER},
    // Of a caller that is not known, so maybe a lock.
    [REASON_FUTEX] = {"futex", .idleness = IDLE_NEVER},
    [REASON_REPLY] = {"reply", .idleness = IDLE_NEVER},
    [REASON_FULL_QUEUE] = {"full queue", .idleness = IDLE_NEVER},
    [REASON_GIL] = {"GIL", IDLE_NEVER, .overrides = true},
    [REASON_SAFEPOINT] = {"safepoint", IDLE_NEVER, .overrides = true},
    [REASON_KERNEL_LOCK] = {"kernel lock", IDLE_NEVER, .overrides = true},
    [REASON_DISK] = {"disk", IDLE_NEVER, .overrides = true},
    [REASON_PAGE_FAULT] = {"page fault", IDLE_NEVER, .overrides = true},
    [REASON_STOPPED] = {"stopped", IDLE_NEVER, .overrides = true},
    [REASON_SLEEP] = {"timer", .idleness = IDLE_IF_STILL},
    [REASON_SOCKET] = {"socket", .idleness = IDLE_IF_CROWD},
    [REASON_PIPE] = {"pipe", .idleness = IDLE_IF_CROWD},
    [REASON_TERMINAL] = {"terminal", .idleness = IDLE_IF_STILL},
    [REASON_POLL] = {"poll", .idleness = IDLE_IF_CROWD},
    [REASON_CHILD] = {"child", .idleness = IDLE_IF_CROWD},
    [REASON_FUTURE] = {"future", .idleness = IDLE_IF_CROWD},
    [REASON_CONDITION] = {"condition", .idleness = IDLE_IF_SHALLOW},
    [REASON_SEMAPHORE] = {"semaphore", .idleness = IDLE_IF_SHALLOW},
    [REASON_QUEUE] = {"queue", .idleness = IDLE_IF_SHALLOW},
    [REASON_EVENTS] = {"events", .idleness = IDLE_IF_SHALLOW},
    [REASON_JOIN] = {"join", .idleness = IDLE_IF_SHALLOW},
    [REASON_ACCEPT] = {"accept", .idleness = IDLE_ALWAYS},
    [REASON_SIGNAL] = {"signal", .idleness = IDLE_ALWAYS},
};

// In all tables, the first row that matches counts. A pattern is a list of names, each of which may
// have wildcards.
struct rule {
    const char *pattern;
    enum frame_origin origin;
    enum wait_reason reason;
    bool is_idle_loop;
};

// The stack of a thread that was already asleep lacks the functions that call the scheduler, so
// their callers are listed too.
static const struct rule KERNEL_FUNCTIONS[] = {
    {"*_page_fault handle_mm_fault do_mem_abort", ORIGIN_KERNEL, .reason = REASON_PAGE_FAULT},
    {"io_schedule* folio_wait_* __folio_lock* submit_bio_wait vfs_fsync* *_sync_file "
     "*_sys_fsync *_sys_fdatasync jbd2_log_wait_commit wait_transaction_locked __wait_on_buffer "
     "balance_dirty_pages* __iomap_dio_rw",
     ORIGIN_KERNEL, .reason = REASON_DISK},
    {"__mutex_lock* rwsem_down_* __lock_sock", ORIGIN_KERNEL, .reason = REASON_KERNEL_LOCK},
    {"futex_lock_pi *_sys_flock fcntl_setlk locks_lock_inode_wait", ORIGIN_KERNEL,
     .reason = REASON_LOCK},
    {"do_signal_stop ptrace_stop do_freezer_trap", ORIGIN_KERNEL, .reason = REASON_STOPPED},
    {"do_futex futex_wait*", ORIGIN_KERNEL, .reason = REASON_FUTEX},
    {"*_nanosleep timerfd_read*", ORIGIN_KERNEL, .reason = REASON_SLEEP},
    {"do_accept *_sys_accept4 inet_csk_accept unix_accept", ORIGIN_KERNEL, .reason = REASON_ACCEPT},
    {"sock_recvmsg sock_sendmsg __sock_sendmsg sock_read_iter sock_write_iter __sys_recv* "
     "__sys_send* __sys_connect sk_wait_data sk_stream_wait_* unix_stream_read_generic",
     ORIGIN_KERNEL, .reason = REASON_SOCKET},
    {"*pipe_read *pipe_write fifo_open", ORIGIN_KERNEL, .reason = REASON_PIPE},
    {"n_tty_read n_tty_write", ORIGIN_KERNEL, .reason = REASON_TERMINAL},
    {"do_epoll_wait ep_poll *_sys_epoll_* io_cqring_wait eventfd_read inotify_read", ORIGIN_KERNEL,
     .reason = REASON_EVENTS},
    {"do_sys_poll do_select core_sys_select", ORIGIN_KERNEL, .reason = REASON_POLL},
    {"do_wait kernel_wait4 kernel_waitid *_sys_vfork", ORIGIN_KERNEL, .reason = REASON_CHILD},
    {"*_semtimedop", ORIGIN_KERNEL, .reason = REASON_SEMAPHORE},
    {"do_msgrcv do_mq_timedreceive", ORIGIN_KERNEL, .reason = REASON_QUEUE},
    {"*sigsuspend *sigtimedwait *_sys_pause signalfd_read*", ORIGIN_KERNEL,
     .reason = REASON_SIGNAL},
    // A process that ends wakes others, and by then has no stack of its own.
    {"do_exit begin_new_exec", .origin = ORIGIN_PROGRAM},
    {"schedule* __schedule preempt_schedule* *try_to_wake_up ttwu_* wake_up_* __wake_up* "
     "*_wake_function ep_poll_callback pollwake complete swake_up* __traceiter_* __bpf_trace_* "
     "bpf_trace_run* bpf_prog_*",
     .origin = ORIGIN_SCHEDULER},
};

static const struct rule USER_FUNCTIONS[] = {
    // C, also where it is linked statically
    {"pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock __pthread_mutex_lock* "
     "___pthread_mutex_lock __pthread_mutex_timedlock *pthread_rwlock_rdlock* "
     "*pthread_rwlock_wrlock* *pthread_rwlock_timed* *pthread_rwlock_clock* __lll_lock_wait* "
     "mtx_lock mtx_timedlock",
     ORIGIN_SYSTEM, .reason = REASON_LOCK},
    {"pthread_cond_wait* pthread_cond_timedwait* pthread_cond_clockwait __pthread_cond_wait* "
     "___pthread_cond_*wait __pthread_cond_timedwait* cnd_wait cnd_timedwait",
     ORIGIN_SYSTEM, .reason = REASON_CONDITION},
    {"sem_wait sem_timedwait sem_clockwait __new_sem_wait*", ORIGIN_SYSTEM,
     .reason = REASON_SEMAPHORE},
    {"pthread_join pthread_timedjoin_np __pthread_clockjoin_ex __pthread_timedjoin* thrd_join",
     ORIGIN_SYSTEM, .reason = REASON_JOIN},
    {"pthread_* __pthread_* ___pthread_* __lll_* __futex_* futex_wait futex_wake __GI_* __libc_* "
     "__syscall* __internal_syscall_cancel __timedwait* __cp_* syscall read write readv writev "
     "pread* pwrite* recv recvfrom recvmsg send sendto sendmsg poll ppoll select epoll_wait "
     "epoll_pwait sleep usleep nanosleep clock_nanosleep _start start_thread clone clone3 __clone*",
     .origin = ORIGIN_SYSTEM},

    // C++ and Rust
    {"std::condition_variable::wait* std::condition_variable::__wait* std::__condvar::wait* "
     "std::__1::condition_variable::wait* *::Condvar::wait* *::Condvar>::wait* "
     "absl::*CondVar::Wait*",
     ORIGIN_LIBRARY, .reason = REASON_CONDITION},
    {"std::*::lock_contended std::*::read_contended std::*::write_contended "
     "parking_lot::*::lock_* absl::*Mutex::Lock*",
     ORIGIN_LIBRARY, .reason = REASON_LOCK},
    {"std::sync::mp*::recv* crossbeam_channel::*::recv*", ORIGIN_LIBRARY, .reason = REASON_QUEUE},
    {"std::sync::mp*::send* crossbeam_channel::*::send*", ORIGIN_LIBRARY,
     .reason = REASON_FULL_QUEUE},
    {"std::thread::join std::thread::*Join*::join", ORIGIN_LIBRARY, .reason = REASON_JOIN},
    {"std::__future_base::*wait*", ORIGIN_LIBRARY, .reason = REASON_FUTURE},
    {"tokio::runtime::*::park* rayon_core::sleep::*", ORIGIN_LIBRARY, .is_idle_loop = true},
    {"std::* core::* alloc::* __gthread_* parking_lot* tokio::runtime::* mio::*",
     .origin = ORIGIN_LIBRARY},

    // Go
    {"runtime.findRunnable runtime.findrunnable runtime.stopm runtime.stoplockedm runtime.sysmon "
     "runtime.templateThread os/signal.signal_recv",
     ORIGIN_LIBRARY, .is_idle_loop = true},
    {"*sync.(*Mutex).Lock *sync.(*Mutex).lockSlow sync.(*RWMutex).Lock sync.(*RWMutex).RLock "
     "runtime.lock2 database/sql.(*DB).conn",
     ORIGIN_LIBRARY, .reason = REASON_LOCK},
    {"sync.(*Cond).Wait", ORIGIN_LIBRARY, .reason = REASON_CONDITION},
    {"sync.(*WaitGroup).Wait", ORIGIN_LIBRARY, .reason = REASON_JOIN},
    {"runtime.chanrecv* runtime.selectgo runtime.block", ORIGIN_LIBRARY, .reason = REASON_QUEUE},
    {"runtime.chansend*", ORIGIN_LIBRARY, .reason = REASON_FULL_QUEUE},
    {"time.Sleep", ORIGIN_LIBRARY, .reason = REASON_SLEEP},
    {"internal/poll.(*FD).Accept", ORIGIN_LIBRARY, .reason = REASON_ACCEPT},
    {"net.(*conn).Read net.(*conn).Write", ORIGIN_LIBRARY, .reason = REASON_SOCKET},
    {"net/http.(*Client).do net/http.(*Transport).roundTrip", ORIGIN_LIBRARY,
     .reason = REASON_REPLY},
    {"internal/poll.runtime_pollWait", ORIGIN_LIBRARY, .reason = REASON_POLL},
    {"runtime.* runtime/* internal/* sync.* syscall.* time.* os.* os/* io.* bufio.* fmt.* net.* "
     "net/* crypto/tls.* context.* database/sql.* unique.* golang.org/x/sys/*",
     .origin = ORIGIN_LIBRARY},

    // Java
    {"ObjectMonitor::enter* ObjectMonitor::EnterI", ORIGIN_ENGINE, .reason = REASON_LOCK},
    {"SafepointSynchronize::block VMThread::execute", ORIGIN_ENGINE, .reason = REASON_SAFEPOINT},
    {"call_stub Interpreter *Runtime1*stub _*_Java", .origin = ORIGIN_ENGINE},
    {"java.util.concurrent.locks.*Lock.lock* java.util.concurrent.Semaphore.acquire*",
     ORIGIN_LIBRARY, .reason = REASON_LOCK},
    {"java.lang.Object.wait* java.util.*ConditionObject.await*", ORIGIN_LIBRARY,
     .reason = REASON_CONDITION},
    {"java.util.concurrent.*Queue.take java.util.concurrent.*Queue.poll", ORIGIN_LIBRARY,
     .reason = REASON_QUEUE},
    {"java.util.concurrent.*Queue.put", ORIGIN_LIBRARY, .reason = REASON_FULL_QUEUE},
    {"java.lang.Thread.join java.util.concurrent.*.awaitTermination", ORIGIN_LIBRARY,
     .reason = REASON_JOIN},
    {"java.util.concurrent.*Future*.get java.util.concurrent.*Future.join "
     "java.util.concurrent.ForkJoinTask.awaitDone",
     ORIGIN_LIBRARY, .reason = REASON_FUTURE},
    {"java.lang.Thread.sleep*", ORIGIN_LIBRARY, .reason = REASON_SLEEP},
    {"java.* jdk.* sun.*", .origin = ORIGIN_LIBRARY},

    // CPython; see also PYTHON_LIBRARY
    {"take_gil PyEval_RestoreThread PyEval_AcquireThread", ORIGIN_ENGINE, .reason = REASON_GIL},
    {"PyThread_acquire_lock* _PyMutex_LockTimed", ORIGIN_ENGINE, .reason = REASON_LOCK},

    // Node.js
    {"node::SyncProcessRunner::Spawn", ORIGIN_ENGINE, .reason = REASON_CHILD},

    // Ruby
    {"*Mutex#synchronize *Mutex#lock Monitor#synchronize Monitor#enter", ORIGIN_LIBRARY,
     .reason = REASON_LOCK},
    {"Thread::ConditionVariable#wait", ORIGIN_LIBRARY, .reason = REASON_CONDITION},
    {"Thread::*Queue#pop", ORIGIN_LIBRARY, .reason = REASON_QUEUE},
    {"Thread::SizedQueue#push", ORIGIN_LIBRARY, .reason = REASON_FULL_QUEUE},
    {"Thread#join Thread#value", ORIGIN_LIBRARY, .reason = REASON_JOIN},
    {"Kernel#sleep", ORIGIN_LIBRARY, .reason = REASON_SLEEP},
    {"Thread::Mutex#*", .origin = ORIGIN_LIBRARY},

    // .NET
    {"System.Threading.Monitor.*Enter* System.Threading.Lock.*Enter*", ORIGIN_LIBRARY,
     .reason = REASON_LOCK},
    {"System.Threading.Thread.Sleep*", ORIGIN_LIBRARY, .reason = REASON_SLEEP},
    {"System.Threading.Monitor.Wait", ORIGIN_LIBRARY, .reason = REASON_CONDITION},
    {"System.Collections.Concurrent.BlockingCollection*Take", ORIGIN_LIBRARY,
     .reason = REASON_QUEUE},
    {"System.Collections.Concurrent.BlockingCollection*Add", ORIGIN_LIBRARY,
     .reason = REASON_FULL_QUEUE},
    {"System.Threading.Thread.Join", ORIGIN_LIBRARY, .reason = REASON_JOIN},
    {"System.Threading.Tasks.Task*Wait*", ORIGIN_LIBRARY, .reason = REASON_FUTURE},
    {"System.*", .origin = ORIGIN_LIBRARY},

    // PostgreSQL waits for everything in one epoll_wait.
    {"ProcSleep LockAcquire* XactLockTableWait LockTuple LockRelation* LWLockAcquire*",
     ORIGIN_MECHANISM, .reason = REASON_LOCK},
    {"secure_read secure_write", ORIGIN_MECHANISM, .reason = REASON_SOCKET},
    {"WaitEventSetWait* WaitLatch* pq_recvbuf SetLatch PGSemaphore* ProcLockWakeup LockRelease* "
     "ProcReleaseLocks UnlockTuple LWLockRelease* ResourceOwnerRelease*",
     .origin = ORIGIN_MECHANISM},
    {"pq_getbyte PostmasterMain ServerLoop CheckpointerMain BackgroundWriterMain WalWriterMain "
     "*AutoVacLauncher* ApplyLauncherMain",
     ORIGIN_PROGRAM, .is_idle_loop = true},

    // The event loops of nginx and Redis
    {"ngx_process_events_and_timers ngx_epoll_process_events aeMain aeProcessEvents aeApiPoll",
     ORIGIN_PROGRAM, .is_idle_loop = true},
};

// Functions in the files of Python's standard library. Before 3.11, names lack their class.
static const struct rule PYTHON_LIBRARY[] = {
    {"Lock.acquire Semaphore.acquire Condition.__enter__", ORIGIN_LIBRARY, .reason = REASON_LOCK},
    {"Condition.wait* Event.wait", ORIGIN_LIBRARY, .reason = REASON_CONDITION},
    {"Queue.get", ORIGIN_LIBRARY, .reason = REASON_QUEUE},
    {"Queue.put", ORIGIN_LIBRARY, .reason = REASON_FULL_QUEUE},
    {"Thread.join join _shutdown", ORIGIN_LIBRARY, .reason = REASON_JOIN},
    {"Future.result result as_completed", ORIGIN_LIBRARY, .reason = REASON_FUTURE},
    {"sleep", ORIGIN_LIBRARY, .reason = REASON_SLEEP},
    {"StreamReader.* StreamWriter.drain", ORIGIN_LIBRARY, .reason = REASON_SOCKET},
    {"HTTPConnection.getresponse getresponse", ORIGIN_LIBRARY, .reason = REASON_REPLY},
    {"Server.serve_forever", ORIGIN_LIBRARY, .reason = REASON_ACCEPT},
    {"EpollSelector.select", ORIGIN_LIBRARY, .is_idle_loop = true},
    {"*", .origin = ORIGIN_LIBRARY},
};

// Functions in the headers of C++'s library. Those that are inlined may lack their class.
static const struct rule CPP_HEADERS[] = {
    {"wait<* wait_for<* wait_until<*", ORIGIN_LIBRARY, .reason = REASON_CONDITION},
    {"*", .origin = ORIGIN_LIBRARY},
};

// glibc's functions that end with a jump to another.
static const struct {
    const char *pattern, *name;
} PUBLIC_NAMES[] = {
    {"__pthread_mutex_unlock_*", "pthread_mutex_unlock"},
    {"__pthread_mutex_lock_full", "pthread_mutex_lock"},
    {"__new_sem_wait_slow*", "sem_wait"},
    {"__pthread_clockjoin_ex", "pthread_join"},
};

#define PYTHON_BINARIES "python python2* python3* libpython*"

// By the base name, for frames that no other table has.
static const struct rule BINARIES[] = {
    {"libc.so* libc-2* libc.musl* ld-* libpthread* librt.so* [vdso]", .origin = ORIGIN_SYSTEM},
    {"libstdc++* libc++* libjemalloc* libtcmalloc*", .origin = ORIGIN_LIBRARY},
    {"_queue.cpython*", ORIGIN_ENGINE, .reason = REASON_QUEUE},
    {PYTHON_BINARIES " _asyncio.cpython* _socket.cpython* select.cpython* java libjvm.so libjli.so "
                     "libjava.so libnio.so libnet.so node libnode.so* libuv.so* libruby* "
                     "dotnet libhostfxr.so libhostpolicy.so libcoreclr.so "
                     "libSystem.Native.so beam.smp",
     .origin = ORIGIN_ENGINE},
};

#define WAITING_WORDS "wait await sleep park poll block wake wakeup unpark notify"
#define NEEDING_WORDS "lock mutex acquire borrow lease checkout reserve put push enqueue submit"
// One of each, as in "getConnection". Who handles a connection is not in need of one.
#define TAKING_WORDS "get take obtain"
#define POOLED_WORDS "conn connection"

// A '*' stands for any text, but after a '(' for itself, as in Go's methods.
static bool is_wildcard(const char *glob, size_t at)
{
    return glob[at] == '*' && (!at || glob[at - 1] != '(');
}

static bool matches_glob(const char *glob, size_t length, const char *name)
{
    size_t at = 0, after_star = 0;
    const char *retry = NULL;
    while (*name) {
        if (at < length && is_wildcard(glob, at)) {
            after_star = ++at;
            retry = name;
            if (at == length)
                return true;
        } else if (at < length && glob[at] == *name) {
            at++;
            name++;
        } else if (retry) {
            at = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return at == length || (at + 1 == length && is_wildcard(glob, at));
}

static bool matches(const char *pattern, const char *name)
{
    for (size_t length; *pattern; pattern += length + (pattern[length] == ' ')) {
        length = strchrnul(pattern, ' ') - pattern;
        if (matches_glob(pattern, length, name))
            return true;
    }
    return false;
}

static const struct rule *find_rule(const struct rule *rules, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (matches(rules[i].pattern, name))
            return &rules[i];
    }
    return NULL;
}

#define FIND_RULE(rules, name) find_rule(rules, ARRAY_SIZE(rules), name)

// "ProcSleep", "proc_sleep" and "Proc::sleep" all have the word "sleep".
static bool has_word(const char *name, const char *words)
{
    char word[16];
    size_t length = 0;
    for (const unsigned char *at = (const unsigned char *)name;; at++) {
        if (length && (!isalpha(*at) || (isupper(*at) && islower(at[-1])))) {
            word[length] = '\0';
            length = 0;
            if (matches(words, word))
                return true;
        }
        if (!*at)
            return false;
        if (isalpha(*at) && length + 1 < sizeof(word))
            word[length++] = (char)tolower(*at);
    }
}

static bool hints_at_need(const char *name)
{
    return has_word(name, NEEDING_WORDS) ||
           (has_word(name, TAKING_WORDS) && has_word(name, POOLED_WORDS));
}

static bool is_python_library(const char *file)
{
    return (strstr(file, "/lib/python3") || strstr(file, "/lib64/python3")) &&
           !strstr(file, "-packages/");
}

static const struct rule *rule_of(const char *name, const char *binary, const char *file,
                                  enum frame_kind kind)
{
    static const struct rule program = {0}, library = {.origin = ORIGIN_LIBRARY},
                             kernel = {.origin = ORIGIN_KERNEL};
    if (kind == FRAME_MARKER)
        return &program;
    if (kind == FRAME_KERNEL)
        return FIND_RULE(KERNEL_FUNCTIONS, name) ?: &kernel;
    if (text_ends_with(file, ".py"))
        return is_python_library(file) ? FIND_RULE(PYTHON_LIBRARY, name) : &program;
    if (text_after(file, "node:"))
        return &library;
    // Rust writes a method as "<Type>::name" or "<&dyn Trait as Other>::name".
    const char *path = name + strspn(name, "<&");
    const struct rule *rule = FIND_RULE(USER_FUNCTIONS, text_after(path, "dyn ") ?: path);
    if (!rule && strstr(file, "/include/c++/"))
        return FIND_RULE(CPP_HEADERS, name);
    // A script's own function may well be called "sleep" or "read".
    if (kind == FRAME_INTERPRETED)
        return rule && rule->origin != ORIGIN_SYSTEM ? rule : &program;
    return rule ?: FIND_RULE(BINARIES, binary) ?: &program;
}

static struct wait_frame read_frame(const char *name, const char *module, const char *file,
                                    enum frame_kind kind)
{
    AUTO_FREE char *path = *module == '[' ? xstrdup(module) : frame_binary_name(module);
    const char *binary = text_basename(path);
    const struct rule *rule = rule_of(name, binary, file, kind);
    bool is_named = !text_after(name, "0x") && !strstr(name, "+0x");
    return (struct wait_frame){
        .origin = rule->origin,
        .reason = rule->reason,
        .kind = kind,
        .is_named = is_named,
        .is_idle_loop = rule->is_idle_loop,
        .is_python = matches(PYTHON_BINARIES, binary),
        .is_waker_mark = kind == FRAME_MARKER && text_equal(name, PROFILE_WAKER_FRAME),
        .is_truncation = kind == FRAME_MARKER && text_equal(name, PROFILE_TRUNCATED_FRAME),
        .hints_at_wait = is_named && has_word(name, WAITING_WORDS),
        .hints_at_need = rule->origin == ORIGIN_PROGRAM && hints_at_need(name),
    };
}

const char *wait_public_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(PUBLIC_NAMES); i++) {
        if (matches(PUBLIC_NAMES[i].pattern, name))
            return PUBLIC_NAMES[i].name;
    }
    return name;
}

void wait_frame_cache_free(struct wait_frame_cache *cache)
{
    intern_free(&cache->keys);
    vec_free(&cache->frames);
}

struct wait_frame wait_frame_of(struct wait_frame_cache *cache, const char *name,
                                const char *module, const char *file, enum frame_kind kind)
{
    const char *texts[] = {name, module, file};
    char key[1 + ARRAY_SIZE(texts) * (MAX_TEXT_LENGTH + 1)], *end = key;
    *end++ = (char)kind;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        const char *start = end;
        end = mempcpy(end, texts[i], strnlen(texts[i], MAX_TEXT_LENGTH));
        *end++ = '\0';
        texts[i] = start;
    }
    if (intern_memory(&cache->keys) > MAX_CACHE_MEMORY)
        wait_frame_cache_free(cache);
    uint32_t id = intern_add_record(&cache->keys, key, end - key);
    if (id == cache->frames.count)
        vec_push(&cache->frames, read_frame(texts[0], texts[1], texts[2], kind));
    return cache->frames.items[id];
}
