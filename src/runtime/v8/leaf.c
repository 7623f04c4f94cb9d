#include "runtime/v8/leaf.h"

#include "code/effects.h"
#include "code/x86.h"

#define MAX_INSTRUCTIONS 300
#define MAX_OPEN_BRANCHES 64
#define WORD 8

#define ROOT_REGISTER X86_R13

struct path {
    uint64_t pc;
    int64_t sp; // from where it was at the start
};

struct search {
    code_source *code_at;
    void *context;
    struct path open[MAX_OPEN_BRANCHES];
    size_t open_count;
    uint64_t visited[MAX_INSTRUCTIONS];
    size_t visited_count;
};

static bool is_move(const struct x86_instruction *at, uint8_t to, uint8_t from)
{
    return at->mode == X86_DIRECT && ((at->opcode == 0x8b && at->reg == to && at->rm == from) ||
                                      (at->opcode == 0x89 && at->rm == to && at->reg == from));
}

static bool writes_sp(const struct x86_instruction *at)
{
    bool to_reg = at->opcode == 0x8b || at->opcode == 0x8d || (at->opcode & 0xc7) == 3;
    bool is_compare = at->opcode == 0x39 || at->opcode == 0x3b ||
                      ((at->opcode & 0xfd) == 0x81 && at->reg % 8 == 7);
    return at->has_operands && !is_compare &&
           (to_reg ? at->reg == X86_SP
                   : at->mode == X86_DIRECT && at->rm == X86_SP && at->opcode > 0x80 &&
                         at->opcode != 0x84 && at->opcode != 0x85);
}

// Baseline code has a builtin build its frame: it loads its bytecode into r12, and calls.
static bool calls_for_prologue(const struct search *search, uint64_t pc)
{
    struct reader before = search->code_at(search->context, pc - 10);
    return reader_u16(&before) == 0xbc49;
}

// Returns whether the instruction ends the path, and then sets the verdict.
static bool decides(const struct search *search, const struct x86_instruction *at,
                    const struct path *path, enum leaf_kind *kind)
{
    uint8_t digit = at->opcode == 0xff ? at->reg % 8 : 0;
    bool is_tail_call = digit == 4 && at->rm == (at->mode == X86_DIRECT ? X86_CX : ROOT_REGISTER);
    if (is_move(at, X86_BP, X86_SP) || (at->opcode == 0x5d && at->rm == X86_BP))
        *kind = LEAF_BETWEEN;
    else if (at->opcode == 0xc2 || at->opcode == 0xc3 || is_tail_call)
        *kind = LEAF_FRAMELESS;
    else if (at->opcode == 0xe8)
        *kind = calls_for_prologue(search, path->pc) ? LEAF_FRAMELESS : LEAF_FRAMED;
    else if (is_move(at, X86_SP, X86_BP) || at->opcode == 0xc9 || digit == 2)
        *kind = LEAF_FRAMED;
    else
        return digit == 4 || at->opcode == 0xcc;
    return true;
}

// Returns false if the stack pointer is lost.
static bool follow_sp(const struct x86_instruction *at, struct path *path)
{
    uint8_t opcode = at->opcode, digit = at->reg % 8;
    if (opcode >> 3 == 0x50 >> 3 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == 0xff && digit == 6))
        path->sp -= WORD;
    else if (opcode >> 3 == 0x58 >> 3 || opcode == 0x8f || opcode == 0x9d)
        path->sp += WORD;
    else if (writes_sp(at) && (opcode & 0xfd) == 0x81 && (digit == 0 || digit == 5))
        path->sp += digit ? -at->immediate : at->immediate;
    else
        return !writes_sp(at);
    return true;
}

// Returns false for an instruction that some path has been through, as in a loop.
static bool visit(struct search *search, uint64_t pc)
{
    for (size_t i = 0; i < search->visited_count; i++) {
        if (search->visited[i] == pc)
            return false;
    }
    search->visited[search->visited_count++] = pc;
    return true;
}

static struct leaf follow_x86(struct search *search, struct path path)
{
    struct x86_instruction at;
    // Code that drops its arguments holds the return address in a register meanwhile.
    bool knows_sp = true, has_pushed_fp = false;
    while (search->visited_count < MAX_INSTRUCTIONS && visit(search, path.pc)) {
        if (!x86_decode(search->code_at(search->context, path.pc), &at) ||
            (at.map == 1 && at.opcode == 0x0b))
            break;
        enum leaf_kind kind = LEAF_UNKNOWN;
        if (!at.map && decides(search, &at, &path, &kind)) {
            if (kind == LEAF_BETWEEN && has_pushed_fp)
                kind = LEAF_FRAMELESS, path.sp += WORD;
            bool holds = kind == LEAF_FRAMED || (knows_sp && path.sp >= 0);
            return (struct leaf){holds ? kind : LEAF_UNKNOWN, path.sp};
        }
        has_pushed_fp = !at.map && at.opcode == 0x55 && at.rm == X86_BP;
        knows_sp &= at.map || follow_sp(&at, &path);
        path.pc += at.size;
        bool branches = at.map <= 1 && at.opcode >> 4 == (at.map ? 8 : 7);
        if (branches && knows_sp && search->open_count < MAX_OPEN_BRANCHES)
            search->open[search->open_count++] = (struct path){path.pc + at.immediate, path.sp};
        else if (!at.map && (at.opcode == 0xe9 || at.opcode == 0xeb))
            path.pc += at.immediate;
    }
    return (struct leaf){LEAF_UNKNOWN, 0};
}

// The table of a `switch` follows its jump, whose target has just been added up from an index.
static bool jumps_into_table(const struct search *search, uint64_t pc)
{
    struct reader before = search->code_at(search->context, pc - sizeof(uint32_t));
    uint32_t addition = reader_u32(&before), jump = reader_u32(&before);
    return addition >> 24 == 0x8b && (addition & 31) == (jump >> 5 & 31);
}

// Follows the stack pointer. The link register is saved only while it holds the return address.
static enum leaf_kind follow_moves(const struct effects *at, struct path *path, bool knows_sp)
{
    const struct arch *arch = &arch_arm64;
    for (const struct move *move = at->moves; move < at->moves + at->move_count; move++) {
        if (move->reg == arch->return_address)
            return move->kind == MOVE_STORE ? LEAF_FRAMELESS : LEAF_FRAMED;
        if (move->kind == MOVE_STORE || (move->reg != arch->sp && move->reg != arch->fp))
            continue;
        if (move->base != arch->sp || (move->reg == arch->fp && !knows_sp))
            return LEAF_FRAMED;
        path->sp += move->offset;
        if (move->reg == arch->fp)
            return move->kind == MOVE_ADD ? LEAF_BETWEEN : LEAF_FRAMED;
    }
    return LEAF_UNKNOWN;
}

static struct leaf follow_arm64(struct search *search, struct path path)
{
    bool knows_sp = true;
    while (search->visited_count < MAX_INSTRUCTIONS && visit(search, path.pc)) {
        struct reader code = search->code_at(search->context, path.pc);
        struct program program = {.arch = &arch_arm64,
                                  .bytes = reader_slice(&code, sizeof(uint32_t)),
                                  .address = path.pc};
        struct effect_reader reader;
        struct effects at;
        effect_reader_start(&reader, &program, path.pc);
        effect_reader_next(&reader, &at);
        enum leaf_kind kind = follow_moves(&at, &path, knows_sp);
        if (flow_is_call(at.flow))
            kind = LEAF_FRAMED;
        else if (at.flow == FLOW_RETURN)
            kind = LEAF_FRAMELESS;
        else if (at.flow == FLOW_INDIRECT_JUMP && !jumps_into_table(search, path.pc))
            kind = LEAF_JUMPS;
        if (kind != LEAF_UNKNOWN)
            return (struct leaf){kind, path.sp};
        if (at.flow >= FLOW_STOP)
            break;
        knows_sp &= !(at.clobbered >> arch_arm64.sp & 1);
        if (at.flow == FLOW_BRANCH && search->open_count < MAX_OPEN_BRANCHES)
            search->open[search->open_count++] = (struct path){at.target, path.sp};
        path.pc = at.flow == FLOW_JUMP ? at.target : reader.address;
    }
    return (struct leaf){LEAF_UNKNOWN, 0};
}

struct leaf leaf_examine(const struct arch *arch, uint64_t pc, code_source *code_at, void *context)
{
    struct search search = {
        .code_at = code_at, .context = context, .open = {{pc, 0}}, .open_count = 1};
    struct leaf leaf = {LEAF_UNKNOWN, 0};
    for (size_t next = 0; next < search.open_count && leaf.kind == LEAF_UNKNOWN; next++)
        leaf = (arch == &arch_arm64 ? follow_arm64 : follow_x86)(&search, search.open[next]);
    return leaf;
}
