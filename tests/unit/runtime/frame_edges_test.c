#include "unit.h"

#include "runtime/hotspot/frame_edges.h"

static const char throwing_stub[] = "\x48\x81\xec\x18\0\0\0" // sub $24, %rsp
                                    "\x48\x89\x6c\x24\x10"   // mov %rbp, 16(%rsp)
                                    "\x90"                   // the body
                                    "\x48\x83\xc4\x10\x5d"   // add $16, %rsp; pop %rbp
                                    "\x5a\x41\xff\xe2";      // pop %rdx; jmp *%r10

static void a_stub_that_throws_has_no_frame_from_its_last_pops_on(UNUSED void **state)
{
    const struct frame_edge expected[] = {
        {0, 7, 0, false}, {7, 12, 24, false}, {17, 18, 8, true}, {18, 22, 0, false}};
    frame_edge_list edges = {0};
    frame_edges_of_stub(&edges, reader_of(throwing_stub, sizeof(throwing_stub)), 32);
    assert_int_equal(edges.count, ARRAY_SIZE(expected));
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        assert_int_equal(edges.items[i].start, expected[i].start);
        assert_int_equal(edges.items[i].end, expected[i].end);
        assert_int_equal(edges.items[i].depth, expected[i].depth);
        assert_int_equal(edges.items[i].has_saved_fp, expected[i].has_saved_fp);
    }
    vec_free(&edges);
}

static void a_stub_whose_prologue_does_not_make_its_frame_has_no_edges(UNUSED void **state)
{
    frame_edge_list edges = {0};
    frame_edges_of_stub(&edges, reader_of(throwing_stub, sizeof(throwing_stub)), 48);
    assert_int_equal(edges.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stub_that_throws_has_no_frame_from_its_last_pops_on),
        cmocka_unit_test(a_stub_whose_prologue_does_not_make_its_frame_has_no_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
