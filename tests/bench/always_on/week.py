"""Whether a week of profiles fits the default store, and how much detail it keeps."""

import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from always_on.prepared import prepared
from always_on.profilers import FREQUENCY
from always_on.workloads import Workload, prepare
from support.cost import MIB
from support.daemon import Daemon, Host
from support.pprof import decode_profile
from support.profd import PROFD, profd

INTERVAL_SECONDS, WEEK_SECONDS = 10, 7 * 24 * 3600
RECORDING = {"interval": "200ms", "frequency": 4000}
STORE_WEEK = PROFD.parent / "tests/bench/store_week"
FOLDED_FRAME = "[other]"


def profiles(directory, cpus, count):
    """0.pb.gz and so on, each with the samples of one interval of that many busy CPUs."""
    each = cpus * FREQUENCY * INTERVAL_SECONDS
    with Host() as host:
        host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        services, compiles = (Workload(n, host, prepare(), size=6) for n in ("services", "compile"))
        with services.running(), compiles.running():
            daemon = Daemon(host, directory, **RECORDING)
            while daemon.metrics()['samples_total{profile="cpu"}'] < each * count:
                time.sleep(1)
            daemon.stop()
        parts, samples, made = [], 0, 0
        for path in daemon.files():
            parts.append(path)
            samples += decode_profile(path.read_bytes()).total()
            if made < count and samples >= each * (made + 1):
                profd("report", "-o", directory / f"{made}.pb.gz", *parts)
                parts, made = [], made + 1
    shutil.rmtree(directory / "store")


def profiles_with_memory(directory, count):
    """cpu0.pb.gz, memory0.pb.gz and so on, of intervals at the default settings."""
    with Host() as host:
        host.run("mount", "-t", "tmpfs", "tmp", "/tmp")
        daemon = Daemon(host, directory, memory="true", interval="10s", frequency=FREQUENCY)
        names = "services", "runtimes", "compile"
        services, runtimes, compiles = (Workload(n, host, prepare(), size=6) for n in names)
        with services.running(), runtimes.running(), compiles.running():
            time.sleep((count + 1) * INTERVAL_SECONDS)
            daemon.stop()
    for kind in "cpu", "memory":
        whole = sorted(directory.glob(f"store/v1/{kind}_*"))[-1 - count : -1]
        for index, path in enumerate(whole):
            path.rename(directory / f"{kind}{index}.pb.gz")
    shutil.rmtree(directory / "store")


def merged(output, *inputs):
    profd("report", "-o", output, *inputs, timeout=3600)
    return decode_profile(output.read_bytes())


def by_service(*inputs, type="samples"):
    flags = "--format", "folded", "--type", type, "--by", "service_name"
    totals = Counter()
    for line in profd("report", *flags, *inputs, timeout=3600).stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        totals[stack.partition(";")[0]] += int(count)
    return totals


def total_shares(profile):
    totals, whole = Counter(), profile.total()
    for sample in profile.samples:
        totals.update(dict.fromkeys({*sample.names} - {FOLDED_FRAME}, sample.values[0] / whole))
    return totals


def describe_detail(profile, original):
    whole = profile.share(lambda sample: FOLDED_FRAME not in sample.names)
    frames = [
        sum(s.values[0] * len(s.frames) for s in p.samples) / p.total() for p in (profile, original)
    ]
    ours, theirs = total_shares(profile), total_shares(original)
    gaps = [100 * (share - ours[name]) for name, share in theirs.most_common(100)]
    return (
        f"{len(profile.samples)} stacks; {whole:.1%} of the samples keep all their frames, and "
        f"{frames[0] / frames[1]:.1%} of all frames stay; the 100 largest functions lose "
        f"{statistics.mean(gaps):.2f} points of their total share, and at most {max(gaps):.2f}"
    )


def print_steps(files):
    for step in ("raw", "1m", "10m", "1h"):
        sizes = [path.stat().st_size for path in files if path.name.endswith(f"_{step}.pb.gz")]
        print(f"  {step:>3}: {len(sizes)} files, {sum(sizes) / MIB:.0f} MiB")


def run_with_memory(options):
    recorded = prepared(profiles_with_memory, [], options.profiles)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        names = [f"{kind}{i}.pb.gz" for i in range(options.profiles) for kind in ("cpu", "memory")]
        files = [Path(shutil.copy(recorded / name, scratch)) for name in names]
        store = Path(scratch, "store")
        subprocess.run([STORE_WEEK, store, str(options.hours), *files], check=True)
        for kind, own in ("cpu", files[0::2]), ("memory", files[1::2]):
            size = statistics.mean(path.stat().st_size for path in own)
            print(f"{kind}: {size / 1024:.0f} KiB an interval")
            print_steps(list(store.glob(f"v1/{kind}_*")))
        rounds = WEEK_SECONDS // INTERVAL_SECONDS // options.profiles
        week = "--dir", store, "--memory"
        allocated = by_service(*files[1::2], type="alloc_space")
        is_exact = by_service(*week, type="alloc_space") == {
            service: size * rounds for service, size in allocated.items()
        } and by_service(*week, "--until", "3d", type="inuse_space") == by_service(
            files[-1], type="inuse_space"
        )
        print(f"what was allocated and what is held are {'exact' if is_exact else 'WRONG'}")


def run(options):
    """The recorded profiles come round again and again, so their number should divide the hour."""
    recorded = prepared(profiles, [], options.cpus, options.profiles)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        directory, store = Path(scratch), Path(scratch, "store")
        files = [Path(shutil.copy(path, directory)) for path in sorted(recorded.glob("*.pb.gz"))]
        rounds = WEEK_SECONDS / INTERVAL_SECONDS / len(files)
        written = rounds * sum(path.stat().st_size for path in files) / MIB
        print(f"a week of {options.cpus} busy CPUs writes {written:.0f} MiB", flush=True)
        subprocess.run([STORE_WEEK, store, str(options.hours), *files], check=True)

        kept = sorted(store.glob("v1/*.pb.gz"))
        print_steps(kept)
        expected = {service: count * rounds for service, count in by_service(*files).items()}
        is_exact = by_service("--dir", store) == expected
        print(f"the totals of {len(expected)} services are {'exact' if is_exact else 'WRONG'}")
        oldest, original = (
            decode_profile(kept[0].read_bytes()),
            merged(directory / "all.pb.gz", *files),
        )
        print(f"the oldest file: {describe_detail(oldest, original)}")
