// Compares profd's offsets with the headers of one build of Perl.
#define PERL_CORE
#define PERLIO_NOT_STDIO 0
// clang-format off
#include <EXTERN.h>
#include <perl.h>
// clang-format on

#include "runtime/perl/layout.h"

#define CHECK(ours, theirs)                                                                        \
    wrong |= (ours) != (theirs), printf("%s: %d, %d\n", #ours, (int)(ours), (int)(theirs))
#define IN_CONTEXT(field) offsetof(PERL_CONTEXT, field)

// Two of Perl's macros, tried on made-up objects.
static int check_macros(const struct perl_layout *layout)
{
    static void *words[64];
    int wrong = 0;
    for (size_t i = 0; i < 64; i++)
        words[i] = &words[i];
    OP *op = (OP *)&words[40];
    OpSLOT(op)->opslot_offset = 9;
    CHECK(OP_SLAB_DISTANCE, (char *)&OpSLOT(op)->opslot_offset - (char *)op);
    CHECK(SLOT_OF_OP - 9 * 8 + layout->slab_head, (char *)OpSLAB(op) - (char *)op);
    XPVHV *body = (XPVHV *)words;
    HV hash = {.sv_any = body, .sv_u.svu_hash = (HE **)&words[20]};
    body->xhv_max = 7;
    CHECK(layout->hash_extras ?: (20 + 8) * 8, (char *)HvAUX(&hash) - (char *)words);
    return wrong;
}

int main(void)
{
    struct perl_layout layout;
    int wrong = !perl_layout_find(PERL_VERSION, sizeof(NV) > 8, &layout) || check_macros(&layout);
#ifdef MULTIPLICITY
    CHECK(INTERPRETER_SAVES, offsetof(PerlInterpreter, Isavestack));
    CHECK(INTERPRETER_SAVE_COUNT, offsetof(PerlInterpreter, Isavestack_ix));
    CHECK(layout.statement, offsetof(PerlInterpreter, Icurcop));
    CHECK(layout.stack, offsetof(PerlInterpreter, Icurstackinfo));
    CHECK(layout.trap, offsetof(PerlInterpreter, Itop_env));
#endif
#ifdef USE_ITHREADS
    CHECK(STATEMENT_FILE, offsetof(COP, cop_file));
#else
    CHECK(STATEMENT_FILE, offsetof(COP, cop_filegv));
#endif
#ifdef CXt_DEFER
    CHECK(CONTEXT_KIND_DEFER, CXt_DEFER);
#endif
    CHECK(STACK_CONTEXTS, offsetof(PERL_SI, si_cxstack));
    CHECK(STACK_PREVIOUS, offsetof(PERL_SI, si_prev));
    CHECK(STACK_TOP, offsetof(PERL_SI, si_cxix));
    CHECK(STACK_TOP_CALL, offsetof(PERL_SI, si_cxsubix));
    CHECK(STACK_TYPE, offsetof(PERL_SI, si_type));
    CHECK(STACK_TYPE_MAIN, PERLSI_MAIN);
    CHECK(STACK_TYPE_SORT, PERLSI_SORT);
    CHECK(CONTEXT_SIZE, sizeof(PERL_CONTEXT));
    CHECK(CONTEXT_TYPE, IN_CONTEXT(cx_type));
    CHECK(CONTEXT_CALLER, IN_CONTEXT(blk_oldcop));
    CHECK(CONTEXT_RETURN, IN_CONTEXT(blk_sub.retop));
    CHECK(CONTEXT_RETURN, IN_CONTEXT(blk_eval.retop));
    CHECK(CONTEXT_RETURN, IN_CONTEXT(blk_format.retop));
    CHECK(CONTEXT_REQUIRED_NAME, IN_CONTEXT(blk_eval.old_namesv));
    CHECK(CONTEXT_SUB, IN_CONTEXT(blk_sub.cv));
    CHECK(CONTEXT_SUB, IN_CONTEXT(blk_format.cv));
    CHECK(CONTEXT_KIND_MASK, CXTYPEMASK);
    CHECK(CONTEXT_KIND_SORT, CXt_NULL);
    CHECK(CONTEXT_KIND_SUB, CXt_SUB);
    CHECK(CONTEXT_KIND_FORMAT, CXt_FORMAT);
    CHECK(CONTEXT_KIND_EVAL, CXt_EVAL);
    CHECK(CONTEXT_IS_BLOCK, CXp_TRYBLOCK);
    CHECK(CONTEXT_IS_BLOCK, CXp_SUB_RE);
    CHECK(OP_HANDLER, offsetof(OP, op_ppaddr));
    CHECK(STATEMENT_LINE, offsetof(COP, cop_line));
    CHECK(VALUE_BODY, offsetof(SV, sv_any));
    CHECK(VALUE_FLAGS, offsetof(SV, sv_flags));
    CHECK(VALUE_ARRAY, offsetof(SV, sv_u));
    CHECK(VALUE_TYPE_GLOB, SVt_PVGV);
    CHECK(VALUE_TYPE_SUB, SVt_PVCV);
    CHECK(VALUE_TYPE_FORMAT, SVt_PVFM);
    CHECK(SUB_PACKAGE, offsetof(XPVCV, xcv_stash));
    CHECK(SUB_ROOT, offsetof(XPVCV, xcv_root_u));
    CHECK(SUB_NAME, offsetof(XPVCV, xcv_gv_u));
    CHECK(SUB_FILE, offsetof(XPVCV, xcv_file));
    CHECK(SUB_FLAGS, offsetof(XPVCV, xcv_flags));
    CHECK(SUB_IS_NATIVE, CVf_ISXSUB);
    CHECK(SUB_HAS_KEY, CVf_NAMED);
    CHECK(SUB_IS_LEXICAL, CVf_LEXICAL);
    CHECK(GLOB_NAME, offsetof(XPVGV, xiv_u.xivu_namehek));
    CHECK(layout.glob_package, offsetof(XPVGV, xnv_u.xgv_stash));
    CHECK(HASH_HAS_EXTRAS, SVf_OOK);
    CHECK(HASH_LAST_BUCKET, offsetof(XPVHV, xhv_max));
    CHECK(EXTRAS_NAME, offsetof(struct xpvhv_aux, xhv_name_u));
    CHECK(EXTRAS_NAME_COUNT, offsetof(struct xpvhv_aux, xhv_name_count));
    CHECK(KEY_LENGTH, offsetof(HEK, hek_len));
    CHECK(KEY_BYTES, offsetof(HEK, hek_key));
    CHECK(KEY_IS_UTF8, HVhek_UTF8);
    CHECK(TRAP_PREVIOUS, offsetof(JMPENV, je_prev));
    return wrong;
}
