// Compares profd's offsets with one version's own. Up to 3.2, Ruby installs a header of its
// internals, which is given with -include. 3.3 and 3.4 have a table, which ruby_layout.rb prints as
// the checks in the file CHECKS.
#include "runtime/ruby/layout.h"

int printf(const char *format, ...);

#define CHECK(ours, theirs)                                                                        \
    wrong |= (ours) != (theirs), printf("%s: %d, %d\n", #ours, (int)(ours), (int)(theirs))
#define AT(type, field) ((long)__builtin_offsetof(type, field))
#define WORD 8L

int main(void)
{
    const struct ruby_layout *layout = ruby_layout_of(VERSION);
    int wrong = 0;
#ifdef CHECKS
#include CHECKS
#else
    typedef struct rb_iseq_constant_body body;
    CHECK(layout->frame_size, sizeof(rb_control_frame_t));
    CHECK(layout->frame_size - WORD, AT(rb_control_frame_t, jit_return));
    CHECK(layout->body_lines, AT(body, insns_info.body));
    CHECK(layout->body_lines + RUBY_LINES_COUNT, AT(body, insns_info.size));
    CHECK(layout->body_lines + RUBY_LINES_INDEX, AT(body, insns_info.succ_index_table));
    CHECK(layout->thread_context, AT(rb_thread_t, ec));
    CHECK(layout->ractor_context, AT(rb_ractor_t, threads.running_ec));
    CHECK(layout->is_singleton, RUBY_FL_SINGLETON);
    CHECK(RUBY_CONTEXT_STACK, AT(rb_execution_context_t, vm_stack));
    CHECK(RUBY_CONTEXT_STACK_WORDS, AT(rb_execution_context_t, vm_stack_size));
    CHECK(RUBY_CONTEXT_FRAME, AT(rb_execution_context_t, cfp));
    CHECK(RUBY_CONTEXT_TAG, AT(rb_execution_context_t, tag));
    CHECK(RUBY_CONTEXT_THREAD, AT(rb_execution_context_t, thread_ptr));
    CHECK(RUBY_THREAD_RACTOR, AT(rb_thread_t, ractor));
    CHECK(RUBY_THREAD_VM, AT(rb_thread_t, vm));
    CHECK(RUBY_VM_MUTEX + sizeof(pthread_mutex_t), AT(rb_vm_t, ractor.sync.lock_owner));
    CHECK(RUBY_FRAME_PC, AT(rb_control_frame_t, pc));
    CHECK(RUBY_FRAME_CODE, AT(rb_control_frame_t, iseq));
    CHECK(RUBY_FRAME_ENVIRONMENT, AT(rb_control_frame_t, ep));
    CHECK(RUBY_ENVIRONMENT_METHOD, VM_ENV_DATA_INDEX_ME_CREF * WORD);
    CHECK(RUBY_ENVIRONMENT_OUTER, VM_ENV_DATA_INDEX_SPECVAL * WORD);
    CHECK(RUBY_KIND_MASK, (int)VM_FRAME_MAGIC_MASK);
    CHECK(RUBY_KIND_METHOD, (int)VM_FRAME_MAGIC_METHOD);
    CHECK(RUBY_KIND_TOP, (int)VM_FRAME_MAGIC_TOP);
    CHECK(RUBY_KIND_C_METHOD, (int)VM_FRAME_MAGIC_CFUNC);
    CHECK(RUBY_KIND_C_BLOCK, (int)VM_FRAME_MAGIC_IFUNC);
    CHECK(RUBY_KIND_EVAL, (int)VM_FRAME_MAGIC_EVAL);
    CHECK(RUBY_KIND_DUMMY, (int)VM_FRAME_MAGIC_DUMMY);
    CHECK(RUBY_IS_OUTERMOST, (int)VM_ENV_FLAG_LOCAL);
    CHECK(RUBY_ENDS_LOOP, (int)VM_FRAME_FLAG_FINISH);
    CHECK(RUBY_IS_BLOCK_METHOD, (int)VM_FRAME_FLAG_BMETHOD);
    CHECK(RUBY_TYPE_SPECIAL_VARIABLES, imemo_svar << RUBY_FL_USHIFT | RUBY_T_IMEMO);
    CHECK(RUBY_TYPE_METHOD, imemo_ment << RUBY_FL_USHIFT | RUBY_T_IMEMO);
    CHECK(RUBY_TYPE_CODE, imemo_iseq << RUBY_FL_USHIFT | RUBY_T_IMEMO);
    CHECK(RUBY_STRING_IS_APART, (int)RSTRING_NOEMBED);
    CHECK(RUBY_STRING_LENGTH, AT(struct RString, as.heap.len));
    CHECK(RUBY_STRING_BYTES, AT(struct RString, as.heap.ptr));
    CHECK(RUBY_ARRAY_IS_EMBEDDED, (int)RARRAY_EMBED_FLAG);
    CHECK(RUBY_ARRAY_EMBEDDED, AT(struct RArray, as.ary));
    CHECK(RUBY_ARRAY_ELEMENTS, AT(struct RArray, as.heap.ptr));
    CHECK(RUBY_SPECIAL_VARIABLES_METHOD, AT(struct vm_svar, cref_or_me));
    CHECK(RUBY_METHOD_DEFINITION, AT(rb_callable_method_entry_t, def));
    CHECK(RUBY_METHOD_OWNER, AT(rb_callable_method_entry_t, owner));
    CHECK(RUBY_DEFINED_BY_CODE, (int)VM_METHOD_TYPE_ISEQ);
    CHECK(RUBY_DEFINITION_CODE, AT(rb_method_definition_t, body.iseq.iseqptr));
    CHECK(RUBY_DEFINITION_NAME, AT(rb_method_definition_t, original_id));
    CHECK(RUBY_DEFINITION_SERIAL, AT(rb_method_definition_t, method_serial));
    CHECK(RUBY_CODE_BODY, AT(rb_iseq_t, body));
    CHECK(RUBY_BODY_LENGTH, AT(body, iseq_size));
    CHECK(RUBY_BODY_INSTRUCTIONS, AT(body, iseq_encoded));
    CHECK(RUBY_BODY_PATH, AT(body, location.pathobj));
    CHECK(RUBY_BODY_LABEL, AT(body, location.label));
    CHECK(RUBY_BODY_FIRST_LINE, AT(body, location.first_lineno));
    CHECK(RUBY_LINE_SIZE, sizeof(struct iseq_insn_info_entry));
#if VERSION == RUBY_3_1
    CHECK(RUBY_SHORT_STRING_LENGTH_SHIFT, (int)RSTRING_EMBED_LEN_SHIFT);
    CHECK(RUBY_SHORT_STRING_LENGTH_MASK, RSTRING_EMBED_LEN_MASK >> RSTRING_EMBED_LEN_SHIFT);
    CHECK(RUBY_SHORT_STRING_BYTES, AT(struct RString, as.embed.ary));
    CHECK(RUBY_CLASS_EXTENSION, AT(struct RClass, ptr));
    CHECK(RUBY_EXTENSION_VARIABLES, AT(rb_classext_t, iv_tbl));
    CHECK(RUBY_TABLE_END, AT(st_table, entries_bound));
    CHECK(RUBY_TABLE_ENTRIES, AT(st_table, entries));
#else
    CHECK(RUBY_STRING_BYTES, AT(struct RString, as.embed.ary));
    CHECK(RUBY_CLASS_VARIABLES, sizeof(struct RClass) + AT(rb_classext_t, iv_ptr));
    CHECK(RUBY_SHAPE_ID_SHIFT, SHAPE_FLAG_SHIFT);
    CHECK(RUBY_VM_SHAPES_WITHOUT_MUTEXES + RUBY_VM_MUTEXES_BEFORE_SHAPES * sizeof(pthread_mutex_t),
          AT(rb_vm_t, shape_list));
    CHECK(RUBY_SHAPE_NAME, AT(rb_shape_t, edge_name));
    CHECK(RUBY_SHAPE_VARIABLE_COUNT, AT(rb_shape_t, next_iv_index));
    CHECK(RUBY_SHAPE_PARENT, AT(rb_shape_t, parent_id));
    CHECK(RUBY_SHAPE_SIZE, sizeof(rb_shape_t));
#endif
#endif
    return wrong;
}
