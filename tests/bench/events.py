"""What a probe hit costs beside bpftrace's count(), what off-CPU costs a context switch, and what
`--event` costs an event.

Usage, as root:
BPFTRACE=/usr/bin/bpftrace /usr/bin/python3 tests/bench/events.py [probes] [off-cpu] [events]
"""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, PROFD, ROOT

PROBE_TURNS = 5
SWITCH_TURNS = 25
EVENT_TURNS = 9
SETTLING_SECONDS = 0.5


def figures(*command):
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return [float(line) for line in output.stdout.split("\n") if line[:1].isdigit()]


def measure_probes(program, directory):
    workload = [program, "calls", 20, 10_000]
    record = [PROFD, "record", "-o", directory / "out.pb.gz", "--probe"]
    script = f"uprobe:{program}:hit {{ @ = count(); }}"
    commands = {
        "bpftrace count()": (
            [os.environ["BPFTRACE"], "-e", script, "-c", " ".join(map(str, workload))],
            1,
        ),
        "profd :entry": ([*record, f"{program}:hit:entry", "--", *workload], 1),
        "profd, entry and exit": ([*record, f"{program}:hit", "--", *workload], 2),
    }
    costs = {name: [] for name in commands}
    for _ in range(PROBE_TURNS):
        for name, (command, hits) in commands.items():
            costs[name].append(statistics.mean(figures(*command)) / hits)
    peer = statistics.median(costs["bpftrace count()"])
    for name, turns in costs.items():
        cost = statistics.median(turns)
        print(f"{name}: {cost:.0f} ns per hit, {cost / peer:.2f} of bpftrace's (target: 1.5)")


def measure_off_cpu(program, directory):
    def switch_cost():
        # Short rounds, so that most are undisturbed by other work.
        return statistics.median(figures(program, "switches", 110, 1000)[10:])

    config = directory / "profd.conf"
    config.write_text(f"dir = {directory}/store\noff-cpu = true\n")
    slowdowns, costs = [], []
    before = switch_cost()
    for _ in range(SWITCH_TURNS):
        with subprocess.Popen([PROFD, "run", "--config", config], stderr=subprocess.PIPE) as daemon:
            while b"started" not in (line := daemon.stderr.readline()):
                assert line, "the daemon did not start"
            time.sleep(SETTLING_SECONDS)
            during = switch_cost()
            daemon.send_signal(signal.SIGTERM)
            daemon.communicate()
        time.sleep(SETTLING_SECONDS)
        after = switch_cost()
        slowdowns.append(100 * (2 * during / (before + after) - 1))
        costs.append(before := after)
    low, median, high = statistics.quantiles(slowdowns)
    print(f"a context switch: {statistics.median(costs):.2f} times its system calls, without profd")
    print(f"with off-cpu: {median:+.1f}% (quartiles {low:+.1f}% and {high:+.1f}%; target: 5%)")


def measure_events(program, directory):
    output = directory / "out.pb.gz"
    for event, step, count in [
        ("syscalls:sys_enter_getppid", "ask", 3_000_000),
        ("page-faults", "touch", 200_000),
    ]:
        workload = [program, f"{step}={count}"]
        plain, recorded, errors = [], [], []
        for _ in range(EVENT_TURNS):
            plain.append(cpu_nanoseconds(*workload) / count)
            command = [PROFD, "record", "-e", event, "-o", output, "--", *workload]
            recorded.append(cpu_nanoseconds(*command) / count)
            errors.append(abs(read_profile(output).total("events") / count - 1))
        print(
            f"{event}: {statistics.median(plain):.0f} ns, and {statistics.median(recorded):.0f} ns "
            f"while recorded; the total is off by at most {max(errors):.2%}"
        )


def cpu_nanoseconds(*command):
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
    return int(output.stdout.split()[-1])


def build(name, directory):
    source = ROOT / f"tests/e2e/programs/{name}.c"
    command = ["gcc", "-g", "-O2", "-D_GNU_SOURCE", "-o", directory / name, source]
    subprocess.run(command, check=True)
    return directory / name


def main(directory):
    asked = sys.argv[1:] or ["probes", "off-cpu", "events"]
    if "probes" in asked:
        measure_probes(build("event_costs", directory), directory)
    if "off-cpu" in asked:
        measure_off_cpu(build("event_costs", directory), directory)
    if "events" in asked:
        measure_events(build("known_events", directory), directory)


# The daemon is to see this benchmark alone.
if os.getpid() != 1:
    os.execvp(OWN_PID_NAMESPACE[0], [*OWN_PID_NAMESPACE, sys.executable, *sys.argv])
with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
