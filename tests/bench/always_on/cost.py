"""What profd and its peers cost beside each workload."""

import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

from always_on.measure import describe, slowdowns, watch
from always_on.peers import PEERS
from always_on.profilers import Profd
from always_on.workloads import Workload, prepare
from support.cost import profiler_seconds
from support.daemon import Host
from support.guest import run_in_guest

TARGETS = {"services": "0.1%", "compile": "0.5%"}


class WholeGuest(Host):
    """No namespace, so that profd sees all that its peers see. The guest's end cleans up."""

    def __enter__(self):
        self._processes, self._first, self.prefix = [], 1, ["unshare", "--fork"]
        return self

    def __exit__(self, *_):
        pass


def measure(name, prepared, options):
    in_guest = "PROFD_IN_GUEST" in os.environ
    with tempfile.TemporaryDirectory(dir=prepared) as scratch, (
        WholeGuest() if in_guest else Host()
    ) as host:  # fmt: skip
        if not in_guest:
            host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        workload = Workload(name, host, prepared, size=1 if in_guest else 6)
        profilers = []
        for peer in PEERS if in_guest else []:
            if peer.variable in os.environ:
                profilers.append(peer(host, Path(scratch), profilers))
        profilers.insert(0, Profd(host, Path(scratch)))
        with workload.running():
            time.sleep(options.warm_up)
            warming = [sum(profiler_seconds(profiler.pid)) for profiler in profilers]
            watched = watch(profilers, workload.cpu_seconds, options.seconds)
        slowed = slowdowns(profilers, workload, options.slowdown) if options.slowdown else None

        target = f" (targets: {TARGETS[name]}, 48 MiB)" if name in TARGETS and not in_guest else ""
        print(f"{name}, {'emulated, ' * in_guest}on {os.cpu_count()} CPUs{target}")
        for index, (profiler, (cost, *marks)) in enumerate(zip(profilers, watched, strict=True)):
            output = profiler.output(*marks)
            lines = [cost, describe(output, options.seconds), output.remark]
            lines.append(f"start and warm-up took {warming[index]:.2f} CPU seconds")
            if slowed:
                lines.append("slowdown {:+.2%} ± {:.2%}".format(*slowed[index]))
            if index:
                ours = watched[0][0]
                ratios = ours.share / cost.share, ours.memory / cost.memory
                lines.append("profd takes {:.3f} of its CPU, {:.3f} of its memory".format(*ratios))
            print(f"  {profiler.name}:", *filter(None, lines), sep="\n    ", flush=True)


def run_here(options):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        if not options.prepared:
            prepare(Path(scratch))
        for name in options.workloads:
            measure(name, options.prepared or Path(scratch), options)


def run_with_peers(options):
    """Boots a guest for each workload. Only from Linux 6.4 on is a BPF map's size exact."""
    paths = {p.variable: Path(os.environ[p.variable]) for p in PEERS if p.variable in os.environ}
    for peer in PEERS:
        if peer.variable not in paths:
            print(f"without {peer.name}, as ${peer.variable} does not give its path")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        prepare(Path(scratch))
        for name in options.workloads if paths else []:
            command = [sys.executable, Path(sys.argv[0]).resolve(), "cost", name]
            command += ["--prepared", scratch, "--warm-up", options.warm_up]
            command += ["--seconds", options.seconds, "--slowdown", options.slowdown]
            result = run_in_guest(
                shlex.join(map(str, command)),
                scratch,
                kernel="6.12",
                env={variable: path.resolve() for variable, path in paths.items()},
                shares={p.resolve().parent for p in paths.values() if not p.is_relative_to("/usr")},
                memory="4G",
                timeout=3600,
            )
            print(result.output, end="", flush=True)
