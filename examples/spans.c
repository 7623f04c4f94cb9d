// Handles requests, and tells profilers which trace each belongs to. Try it with:
//   cc -O2 examples/spans.c $(pkg-config --cflags --libs profd-context)
//   sudo profd record -o spans.pb.gz -- ./a.out
//   profd report spans.pb.gz --by trace_id
#include <profd/context.h>
#include <time.h>

static void handle_request(int number)
{
    // A real program takes these from its tracer, or from the request's `traceparent` header.
    uint8_t trace_id[16] = {[15] = (uint8_t)number}, span_id[8] = {[7] = (uint8_t)number};
    profd_set_span(trace_id, span_id);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        continue;
    profd_set_span(NULL, NULL);
}

int main(void)
{
    if (profd_set_service("example", "1.0") < 0)
        return 1;
    for (int number = 1; number <= 10; number++)
        handle_request(number);
    return 0;
}
