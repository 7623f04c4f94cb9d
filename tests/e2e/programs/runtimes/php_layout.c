// Compares profd's offsets with the headers of one version of PHP.
#include <php.h>

#include "runtime/php/layout.h"

#define CHECK(ours, theirs)                                                                        \
    wrong |= (ours) != (theirs), printf("%s: %d, %d\n", #ours, (int)(ours), (int)(theirs))

int main(void)
{
    const struct php_layout *layout = php_layout_of(PHP_VERSION_ID / 100);
    int wrong = 0;
    CHECK(layout->current_frame, offsetof(zend_executor_globals, current_execute_data));
    CHECK(layout->function_length, offsetof(zend_op_array, last));
    CHECK(layout->function_instructions, offsetof(zend_op_array, opcodes));
    CHECK(layout->function_file, offsetof(zend_op_array, filename));
    CHECK(layout->function_file + PHP_FILE_TO_LINES, offsetof(zend_op_array, line_start));
    CHECK(PHP_FRAME_INSTRUCTION, offsetof(zend_execute_data, opline));
    CHECK(PHP_FRAME_FUNCTION, offsetof(zend_execute_data, func));
    CHECK(PHP_FRAME_FLAGS, offsetof(zend_execute_data, This.u1.type_info));
    CHECK(PHP_FRAME_PREVIOUS, offsetof(zend_execute_data, prev_execute_data));
    CHECK(PHP_CALL_TOP, ZEND_CALL_TOP);
    CHECK(PHP_FUNCTION_TYPE, offsetof(zend_function, type));
    CHECK(PHP_FUNCTION_NAME, offsetof(zend_function, common.function_name));
    CHECK(PHP_FUNCTION_CLASS, offsetof(zend_function, common.scope));
    CHECK(PHP_TYPE_INTERNAL, ZEND_INTERNAL_FUNCTION);
    CHECK(PHP_TYPE_USER, ZEND_USER_FUNCTION);
    CHECK(PHP_TYPE_EVAL, ZEND_EVAL_CODE);
    CHECK(PHP_CLASS_NAME, offsetof(zend_class_entry, name));
    CHECK(PHP_STRING_LENGTH, offsetof(zend_string, len));
    CHECK(PHP_STRING_BYTES, offsetof(zend_string, val));
    CHECK(PHP_INSTRUCTION_LINE, offsetof(zend_op, lineno));
    CHECK(PHP_INSTRUCTION_SIZE, sizeof(zend_op));
    return wrong;
}
