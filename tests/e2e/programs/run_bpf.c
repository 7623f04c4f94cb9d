// Usage: run_bpf OBJECT SECONDS
// Loads a BPF object, prints its programs' IDs on one line, and test-runs the first for that much
// CPU time. Nothing is attached, so the programs run for this process alone.
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
    struct bpf_object *object = argc == 3 ? bpf_object__open(argv[1]) : NULL;
    if (!object || bpf_object__load(object) < 0)
        return 1;
    struct bpf_program *program;
    bpf_object__for_each_program(program, object)
    {
        struct bpf_prog_info info = {0};
        __u32 size = sizeof(info);
        bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size);
        printf("%u ", info.id);
    }
    puts("");
    fflush(stdout);

    char packet[64] = {0};
    int fd = bpf_program__fd(bpf_object__next_program(object, NULL));
    for (clock_t end = clock() + atof(argv[2]) * CLOCKS_PER_SEC; clock() < end;) {
        LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof(packet),
                    .repeat = 100);
        if (bpf_prog_test_run_opts(fd, &run) < 0 && errno != EINTR) // by SIGSTOP
            return 1;
    }
    return 0;
}
