# Prints checks for ruby_layout.c from the offsets that Ruby keeps for RJIT. It needs --rjit.
C = RubyVM::RJIT::C
body, context, frame = C.rb_iseq_constant_body, C.rb_execution_context_t, C.rb_control_frame_t
place = ->(field) { body.offsetof(:location) + C.rb_iseq_location_t.offsetof(field) }
{
  "layout->frame_size" => frame.size,
  "layout->frame_size - WORD" => frame.offsetof(:jit_return),
  "layout->body_lines" => body.offsetof(:insns_info),
  "layout->thread_context" => C.rb_thread_struct.offsetof(:ec),
  "RUBY_CONTEXT_STACK_WORDS" => context.offsetof(:vm_stack_size),
  "RUBY_CONTEXT_FRAME" => context.offsetof(:cfp),
  "RUBY_CONTEXT_TAG" => context.offsetof(:tag),
  "RUBY_CONTEXT_THREAD" => context.offsetof(:thread_ptr),
  "RUBY_THREAD_RACTOR" => C.rb_thread_struct.offsetof(:ractor),
  "RUBY_THREAD_VM" => C.rb_thread_struct.offsetof(:vm),
  "RUBY_FRAME_CODE" => frame.offsetof(:iseq),
  "RUBY_FRAME_ENVIRONMENT" => frame.offsetof(:ep),
  "RUBY_METHOD_DEFINITION" => C.rb_callable_method_entry_t.offsetof(:def),
  "RUBY_METHOD_OWNER" => C.rb_callable_method_entry_t.offsetof(:owner),
  "RUBY_DEFINITION_NAME" => C.rb_method_definition_struct.offsetof(:original_id),
  "RUBY_DEFINITION_SERIAL" => C.rb_method_definition_struct.offsetof(:method_serial),
  "RUBY_BODY_LENGTH" => body.offsetof(:iseq_size),
  "RUBY_BODY_INSTRUCTIONS" => body.offsetof(:iseq_encoded),
  "RUBY_BODY_PATH" => place[:pathobj],
  "RUBY_BODY_LABEL" => place[:label],
  "RUBY_BODY_FIRST_LINE" => place[:first_lineno]
}.each { |ours, theirs| puts "CHECK(#{ours}, #{theirs});" }
