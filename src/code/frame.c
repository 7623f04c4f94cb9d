#include "code/frame.h"

static const struct value unknown;

static struct value in_register(uint8_t reg)
{
    return (struct value){ORIGIN_REGISTER, reg};
}

static bool is_address(struct value value)
{
    return value.origin >= ORIGIN_CFA;
}

static struct value plus(struct value value, int32_t amount)
{
    if (amount &&
        (!is_address(value) || __builtin_add_overflow(value.offset, amount, &value.offset)))
        return unknown;
    return value;
}

static void add_fact(struct frame *frame, struct value place, struct value value)
{
    if (frame->count == MAX_FACTS)
        return;
    frame->facts[frame->count++] = (struct fact){place, value};
    if (place.origin == ORIGIN_REGISTER)
        frame->tracked |= 1ULL << place.offset;
}

// Drops the facts that meet a condition on `fact`, and gives whether there were any.
#define DROP_FACTS(frame, condition)                                                               \
    ({                                                                                             \
        size_t kept_ = 0, count_ = (frame)->count;                                                 \
        for (size_t i_ = 0; i_ < count_; i_++) {                                                   \
            struct fact fact = (frame)->facts[i_];                                                 \
            if (!(condition))                                                                      \
                (frame)->facts[kept_++] = fact;                                                    \
            else if (fact.place.origin == ORIGIN_REGISTER)                                         \
                (frame)->tracked &= ~(1ULL << fact.place.offset);                                  \
        }                                                                                          \
        (frame)->count = kept_;                                                                    \
        kept_ < count_;                                                                            \
    })

void frame_at_entry(struct frame *frame, const struct arch *arch)
{
    struct value sp = {ORIGIN_CFA, arch->has_link_register ? 0 : -arch->word_size};
    frame->tracked = frame->count = 0;
    add_fact(frame, in_register(arch->sp), sp);
    add_fact(frame, arch->has_link_register ? in_register(arch->return_address) : sp,
             callers_value(arch->return_address));
    for (uint64_t left = arch->callee_saved; left; left &= left - 1)
        add_fact(frame, in_register(__builtin_ctzll(left)), callers_value(__builtin_ctzll(left)));
}

struct value frame_load(const struct frame *frame, struct value place)
{
    for (size_t i = 0; i < frame->count; i++) {
        if (value_equal(frame->facts[i].place, place))
            return frame->facts[i].value;
    }
    return unknown;
}

struct value frame_register(const struct frame *frame, uint8_t reg)
{
    return frame->tracked >> reg & 1 ? frame_load(frame, in_register(reg)) : unknown;
}

static bool is_on_stack(const struct frame *frame, struct value value)
{
    for (size_t i = 0; i < frame->count; i++) {
        if (value_equal(frame->facts[i].value, value) && is_address(frame->facts[i].place))
            return true;
    }
    return false;
}

// The stack pointer's fact is the first, unless the frame is lost.
static bool set_stack_pointer(struct frame *frame, struct value value, uint32_t mark)
{
    if (!frame->count || value_equal(frame->facts[0].value, value))
        return false;
    struct value old = frame->facts[0].value;
    if (!is_address(value)) {
        // In a loop, the same mark stood for another address.
        value = (struct value){ORIGIN_STACK + mark, 0};
        frame->facts[0].value = unknown;
        DROP_FACTS(frame, fact.place.origin == value.origin || fact.value.origin == value.origin);
    } else if (old.origin != value.origin || value.offset > old.offset) {
        int32_t from = old.origin == value.origin ? old.offset : INT32_MIN;
        DROP_FACTS(frame, fact.place.origin == value.origin && fact.place.offset >= from &&
                              fact.place.offset < value.offset);
    }
    frame->facts[0].value = value;
    return true;
}

bool frame_set(struct frame *frame, struct value place, struct value value)
{
    if (value_equal(frame_load(frame, place), value))
        return false;
    DROP_FACTS(frame, value_equal(fact.place, place));
    if (value.origin)
        add_fact(frame, place, value);
    return true;
}

// The addresses of variables are stored all the time. One matters only when it is the way back from
// a stack pointer that has been aligned.
static bool store(struct frame *frame, struct value address, struct value value)
{
    if (!is_address(address))
        return false;
    bool is_wanted =
        value.origin == ORIGIN_CALLER
            ? !is_on_stack(frame, value) || value_equal(frame_load(frame, address), value)
            : value.origin == ORIGIN_CFA && frame->facts[0].value.origin != ORIGIN_CFA;
    return frame_set(frame, address, is_wanted ? value : unknown);
}

bool frame_move(struct frame *frame, const struct arch *arch, struct move move, uint32_t mark)
{
    if (!(frame->tracked & (1ULL << move.base | 1ULL << move.reg)))
        return false;
    struct value value = plus(frame_register(frame, move.base), move.offset);
    if (move.kind == MOVE_STORE)
        return store(frame, value, frame_register(frame, move.reg));
    if (move.kind == MOVE_LOAD)
        value = is_address(value) ? frame_load(frame, value) : unknown;
    if (move.reg == arch->sp)
        return set_stack_pointer(frame, value, mark);
    if (!value.origin && !(frame->tracked >> move.reg & 1))
        return false;
    return frame_set(frame, in_register(move.reg), value);
}

bool frame_clobber(struct frame *frame, const struct arch *arch, uint64_t registers, uint32_t mark)
{
    if (!(registers & frame->tracked))
        return false;
    if (registers >> arch->sp & 1)
        set_stack_pointer(frame, unknown, mark);
    registers &= ~(1ULL << arch->sp);
    DROP_FACTS(frame, fact.place.origin == ORIGIN_REGISTER && registers >> fact.place.offset & 1);
    return true;
}

bool frame_merge(struct frame *frame, const struct frame *other, const struct arch *arch,
                 uint32_t mark)
{
    if (!frame->count || !other->count)
        return DROP_FACTS(frame, true);
    bool has_changed = false;
    struct value sp = frame->facts[0].value, anywhere = {ORIGIN_STACK + mark, 0};
    if (!value_equal(sp, other->facts[0].value) && !value_equal(sp, anywhere))
        has_changed = set_stack_pointer(frame, unknown, mark);
    return DROP_FACTS(frame, !value_equal(fact.place, in_register(arch->sp)) &&
                                 !value_equal(frame_load(other, fact.place), fact.value)) ||
           has_changed;
}

void frame_keep_lasting(struct frame *frame, const struct arch *arch)
{
    uint64_t passing = 0;
    bool is_aligned = frame_depth(frame, arch) == DEPTH_UNKNOWN;
    for (size_t i = 1; i < frame->count; i++) {
        struct fact fact = frame->facts[i];
        if (fact.place.origin != ORIGIN_REGISTER)
            continue;
        bool is_frame_pointer = fact.place.offset == arch->fp &&
                                value_equal(frame_load(frame, fact.value), callers_value(arch->fp));
        bool lasts = is_address(fact.value) ? is_frame_pointer || is_aligned
                                            : !is_on_stack(frame, fact.value);
        passing |= (uint64_t)!lasts << fact.place.offset;
    }
    frame_clobber(frame, arch, passing, 0);
}

int64_t frame_depth(const struct frame *frame, const struct arch *arch)
{
    struct value sp = frame_register(frame, arch->sp);
    return sp.origin == ORIGIN_CFA ? -(int64_t)sp.offset : DEPTH_UNKNOWN;
}

bool frame_is_bare(const struct frame *frame, const struct arch *arch)
{
    if (frame_depth(frame, arch) != (arch->has_link_register ? 0 : arch->word_size))
        return false;
    struct value place =
        arch->has_link_register ? in_register(arch->return_address) : frame->facts[0].value;
    return value_equal(frame_load(frame, place), callers_value(arch->return_address));
}

uint64_t frame_kept_registers(const struct frame *frame)
{
    uint64_t kept = 0;
    for (size_t i = 0; i < frame->count; i++) {
        if (frame->facts[i].value.origin == ORIGIN_CALLER)
            kept |= 1ULL << frame->facts[i].value.offset;
    }
    return kept;
}

uint64_t frame_restored_registers(const struct frame *frame)
{
    uint64_t restored = 0;
    for (const struct fact *fact = frame->facts; fact < frame->facts + frame->count; fact++) {
        if (fact->value.origin == ORIGIN_CALLER &&
            value_equal(fact->place, in_register(fact->value.offset)))
            restored |= 1ULL << fact->value.offset;
    }
    return restored;
}
