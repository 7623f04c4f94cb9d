"""What trace context adds to the cost of a sample: the same loop with and without it.

Run as root with /usr/bin/python3. Each figure is the least of its rounds, and leaves out the
writing of the file. Exits with 1 if any case adds more than 1 µs.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from support.cost import measure_cost
from support.names import go_build, run
from support.pprof import decode_profile
from support.profd import ROOT
from support.recording import recording

TARGET_MICROSECONDS = 1
# Until the first batch is named, for which the kernel's symbols are read.
WARMING_SAMPLES = 30_000
C_LOOP = """
%s
int main(void)
{
    for (unsigned long id[2] = {1, 1};; id[1] += %d) {
        %s;
        for (volatile int i = 0; i < 20000; i++)
            continue;
    }
}
"""
GO_LOOP = """package main
import ("context"; "runtime/pprof")
var sum int
//go:noinline
func spin(context.Context) { for { sum++ } }
func main() { _ = pprof.Labels; %s }
"""
GO_IDS = f'"trace_id", "{1:032x}", "span_id", "{1:016x}"'


def c_program(path, step):
    header = "#include <profd/context.h>" if step is not None else ""
    call = "profd_set_span((void *)id, (void *)(id + 1))" if header else ""
    path.with_suffix(".c").write_text(C_LOOP % (header, step or 0, call))
    run("gcc", "-O2", f"-I{ROOT}/include", path.with_suffix(".c"), "-o", path)
    return path


def go_program(path, labels):
    # Both have one caller between main and spin, so that their stacks are as deep.
    call = f"pprof.Do(context.TODO(), pprof.Labels({labels}), spin)"
    plain = "call(spin) }\n//go:noinline\nfunc call(f func(context.Context)) { f(nil)"
    path.with_suffix(".go").write_text(GO_LOOP % (call if labels else plain))
    return go_build([path.with_suffix(".go")], path, go="1.26")


def measure(program, has_ids, options):
    """Microseconds for each sample, in BPF and in profd."""
    output = program.with_suffix(".pb.gz")
    with subprocess.Popen([program]) as workload:
        try:
            flags = "-p", workload.pid, "-F", options.frequency, "--symbols", "none"
            with recording(output, *flags) as profd:
                time.sleep(WARMING_SAMPLES / options.frequency)
                cost = measure_cost(profd.pid, [workload.pid], options.seconds)
        finally:
            workload.kill()
    share = decode_profile(output.read_bytes()).share(lambda sample: "span_id" in sample.labels)
    assert share > 0.9 if has_ids else share == 0, share
    samples = cost.workload * options.frequency
    return cost.bpf / samples * 1e6, (cost.main + cost.workers) / samples * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--frequency", type=int, default=4999)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    groups = {
        c_program: {"C, no context": None, "C, one span": 0, "C, a new span in each sample": 1},
        go_program: {"Go 1.26, no labels": None, "Go 1.26, the two ids as labels": GO_IDS},
    }
    is_met = True
    with tempfile.TemporaryDirectory() as folder:
        for build, cases in groups.items():
            base = None
            for number, (name, case) in enumerate(cases.items()):
                program = build(Path(folder) / f"{build.__name__}{number}", case)
                rounds = [
                    measure(program, case is not None, options) for _ in range(options.rounds)
                ]
                bpf, own = map(min, zip(*rounds, strict=True))
                base = base or (bpf, own)
                added = bpf + own - sum(base)
                is_met &= added <= TARGET_MICROSECONDS
                print(
                    f"{name:32} {bpf + own:5.2f} µs a sample, {added:+.2f} "
                    f"(BPF {bpf - base[0]:+.2f}, profd {own - base[1]:+.2f})",
                    flush=True,
                )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
