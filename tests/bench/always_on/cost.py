"""What profd and its peers cost beside each workload."""

import os
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

from always_on.builds import BASELINE_VARIABLE, BUILDS, comparison, report
from always_on.measure import describe, slowdowns, watch
from always_on.peers import PEERS
from always_on.profilers import Profd
from always_on.workloads import Workload, prepare
from support.cost import profiler_seconds
from support.daemon import Host
from support.guest import run_in_guest
from support.procfs import family, read
from support.profd import wait_until

TARGETS = {"services": "0.045%", "compile": "0.12%", "compile-c": "0.12%", "runtimes": "0.11%"}
RUNTIME_TARGETS = "0.15%, 48 MiB"


class WholeGuest(Host):
    """No namespace, so that profd sees all that its peers see. The guest's end cleans up."""

    def __enter__(self):
        self._processes, self._first, self.prefix = [], 1, ["unshare", "--fork"]
        return self

    def __exit__(self, *_):
        pass


def memory_shared(ours, baseline):
    """Ends the baseline. Its libraries' pages then count in full for the build that is left."""
    ours.set_running(False)
    before, pids = ours.memory(), family(baseline.pid)
    baseline.daemon.process.send_signal(signal.SIGCONT)  # it stops whenever its child does
    baseline.daemon.kill()
    wait_until(lambda: not any(read(f"/proc/{pid}/maps") for pid in pids))
    shared = ours.memory() - before
    ours.set_running(True)
    return max(shared, 0)


def measure(name, prepared, options):
    in_guest = "PROFD_IN_GUEST" in os.environ
    with tempfile.TemporaryDirectory(dir=Path.cwd() if in_guest else "/var/tmp") as scratch, (
        WholeGuest() if in_guest else Host()
    ) as host:  # fmt: skip
        if not in_guest:
            host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        workload = Workload(name, host, prepared, size=1 if in_guest else 6)
        profilers = []
        for peer in PEERS if in_guest else []:
            if peer.variable in os.environ:
                profilers.append(peer(host, Path(scratch), profilers))
        for place, build in enumerate(BUILDS):
            # Emulation inflates the cost past max-cpu, and thinning would then flatter profd.
            settings = build.ceiling(100) if in_guest else {}
            profilers.insert(place, Profd(host, Path(scratch), build, **settings))
        # The first kernel frame has the kernel's symbols read, which belongs to the start.
        host.run("sh", "-c", "timeout 1 cat /dev/zero >/dev/null || true")
        with workload.running():
            time.sleep(options.warm_up)
            warming = [sum(profiler_seconds(profiler.pid)) for profiler in profilers]
            watched = watch(profilers, workload.cpu_seconds, options.seconds)
        slowed = slowdowns(profilers, workload, options.slowdown) if options.slowdown else None

        if len(BUILDS) > 1:
            shared = memory_shared(*profilers[:2])
            for cost, *_ in watched[:2]:
                cost.memory += shared

        targets = f"{TARGETS[name]}, 32 MiB" if name in TARGETS else RUNTIME_TARGETS
        target = "" if in_guest else f" (targets: {targets})"
        print(f"{name}, {'emulated, ' * in_guest}on {os.cpu_count()} CPUs{target}")
        for index, (profiler, (cost, *marks)) in enumerate(zip(profilers, watched, strict=True)):
            output = profiler.output(*marks)
            lines = [cost, cost.for_each(output.samples)]
            lines += [describe(output, options.seconds), output.remark]
            lines.append(f"start and warm-up took {warming[index]:.2f} CPU seconds")
            if slowed:
                lines.append("slowdown {:+.2%} ± {:.2%}".format(*slowed[index]))
            report(profiler.name, *lines, index and comparison(watched[0][0], cost))


def run_here(options):
    for name in options.workloads:
        measure(name, options.prepared or prepare(), options)


def run_with_peers(options):
    """Boots a guest for each workload. Only from Linux 6.4 on is a BPF map's size exact."""
    paths = {p.variable: Path(os.environ[p.variable]) for p in PEERS if p.variable in os.environ}
    for peer in PEERS:
        if peer.variable not in paths:
            print(f"without {peer.name}, as ${peer.variable} does not give its path")
    if not paths:
        return
    if len(BUILDS) > 1:
        paths[BASELINE_VARIABLE] = BUILDS[1].program
    prepared = prepare()
    folders = {path.resolve().parent for path in paths.values() if not path.is_relative_to("/usr")}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        for name in options.workloads:
            command = [sys.executable, Path(sys.argv[0]).resolve(), "cost", name]
            command += ["--prepared", prepared, "--warm-up", options.warm_up]
            command += ["--seconds", options.seconds, "--slowdown", options.slowdown]
            result = run_in_guest(
                shlex.join(map(str, command)),
                scratch,
                kernel="6.12",
                env={variable: path.resolve() for variable, path in paths.items()},
                shares={*folders, prepared},
                memory="4G",
                timeout=3600,
            )
            print(result.output, end="", flush=True)
