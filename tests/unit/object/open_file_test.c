#include "object/open_file.h"

#include <unistd.h>

#include "unit.h"

static void worker_cannot_change_a_copy(UNUSED void **state)
{
    struct open_file *copy = open_file_from_bytes("code", 4);
    assert_int_equal(pwrite(copy->fd, "x", 1, 0), -1);
    assert_int_equal(ftruncate(copy->fd, GIB), -1);
    char bytes[8] = "";
    assert_int_equal(pread(copy->fd, bytes, sizeof(bytes), 0), 4);
    assert_string_equal(bytes, "code");
    open_file_unref(copy);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(worker_cannot_change_a_copy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
