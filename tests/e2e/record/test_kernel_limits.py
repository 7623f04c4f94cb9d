"""What takes a whole host, or a change to the kernel's settings, and so a guest."""

import shutil

import pytest

from support.guest import KERNELS, run_in_guest
from support.pprof import decode_profile
from support.recording import user_names

pytestmark = pytest.mark.slow

FUNCTIONS = """
trap 'cat *.log' ERR
limit() { echo "$1" >/proc/sys/kernel/perf_event_max_sample_rate; }
await() { until grep -qs "$1" "$2"; do sleep 0.1; done; }
begin() {
    "$PROFD" record --symbols names -o "$1.pb.gz" "${@:2}" 2>"$1.log" &
    await recording "$1.log"
}
end() { kill $!; wait $!; }
"""

LOWERED_LIMITS = """
begin record -p $$ -F 999
limit 500
./steady 2000
./bursts 3000
end
limit 100000

"$PROFD" run --dir /tmp/store --min-free 0 --frequency 499 --max-cpu 100% --interval 1h \
    2>daemon.log &
await started: daemon.log
limit 250
./steady 5000
end
cp /tmp/store/v1/cpu_*.pb.gz daemon.pb.gz
limit 100000

echo 4 >/proc/sys/kernel/perf_event_max_stack
"$PROFD" record --symbols names -F 199 --max-cpu 100% -o cut.pb.gz -- ./packets 2 2>cut.log
"""

# All processes run on the first CPU, and the second takes the packets in.
IDLE_CPU = """
echo 2 >/sys/class/net/lo/queues/rx-0/rps_cpus
taskset -p 1 $$
begin idle -a -F 199
./packets 6
end
"""


@pytest.fixture(scope="module", params=KERNELS)
def run(request, compiled, named, tmp_path_factory):
    """Runs a script, and gives a function from a recording's name to its profile and log."""
    directory = tmp_path_factory.mktemp("limits")
    shutil.copy(named("steady"), directory / "steady")
    for name in "bursts", "packets":
        shutil.copy(compiled(f"record/{name}.c"), directory)

    def run_script(script, **options):
        run_in_guest(FUNCTIONS + script, directory, kernel=request.param, timeout=600, **options)
        return lambda name: (
            decode_profile((directory / f"{name}.pb.gz").read_bytes()),
            (directory / f"{name}.log").read_text(),
        )

    return run_script


@pytest.fixture(scope="module")
def results(run):
    return run(LOWERED_LIMITS, cpus=1, steady_clock=True)


def time_in(profile, function):
    return profile.total("cpu", lambda sample: function in sample.names)


@pytest.mark.parametrize(("name", "time"), [("record", 2e9), ("daemon", 5e9)])
def test_totals_stay_right_when_the_kernel_lowers_its_sample_rate(results, name, time):
    profile, log = results(name)
    assert time_in(profile, "steady") == pytest.approx(time, rel=0.05)
    assert log.count("perf_event_max_sample_rate is too low") == 1


def test_so_do_those_of_a_program_that_is_often_idle(results):
    assert time_in(results("record")[0], "bursts") == pytest.approx(3e9, rel=0.15)


def is_receiving(sample):
    return "sysvec_call_function_single" in sample.names


def test_packets_that_an_idle_cpu_takes_in_are_sampled_and_its_idling_is_not(run):
    profile, _ = run(IDLE_CPU)("idle")
    samples = [s for s in profile.samples if s.labels["comm"].startswith("swapper/")]
    assert sum(sample.values[1] for sample in samples if is_receiving(sample)) > 0.1e9
    assert all(any("softirq" in name for name in sample.names) for sample in samples)
    assert {sample.labels["service_name"] for sample in samples} == {"kernel"}


def test_a_kernel_stack_that_is_cut_is_marked_and_counted(results):
    profile, log = results("cut")
    cut = [sample for sample in profile.samples if sample.names[4:5] == ["[truncated]"]]
    assert sum(sample.values[0] for sample in cut if "main" in user_names(sample)) > 20
    assert all(sample.truncated for sample in cut)
    assert profile.counter("truncated samples") == profile.total(where=lambda s: s.truncated)
    assert "too many frames" in log
