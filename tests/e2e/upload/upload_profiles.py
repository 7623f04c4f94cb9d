"""Made-up profiles for the upload tests, and a way to compare them with what arrives."""

import gzip
import time
from collections import Counter

from support.protobuf import encode

PERIOD = 10_000_000
CPU = (("samples", "count"), ("cpu", "nanoseconds"))
OFF_CPU = (("waits", "count"), ("off_cpu", "nanoseconds"))
PROBE = (("calls", "count"), ("duration", "nanoseconds"))
FOREIGN = (("samples", "count"), ("contention", "nanoseconds"))
OTHER_KINDS = [(OFF_CPU, "off_cpu"), (PROBE, "probe"), (FOREIGN, "other")]
MEMORY = (("alloc_space", "bytes"), ("inuse_space", "bytes"))
HEAP = (("alloc_objects", "count"), MEMORY[0], ("inuse_objects", "count"), MEMORY[1])
MEMORY_FACTORS = {"alloc_objects": 1, "alloc_space": 1000, "inuse_objects": 3, "inuse_space": 3000}
FIRST_TOUCH = "memory is shown under the first code to touch each page, not under a later user"
UNNAMED = "libfoo.so+0x1a2b"
BUILD_ID = "0123456789abcdef0123456789abcdef01234567"
# For a real profile.
BUSY_COMMAND = "/usr/bin/python3", "-Ic", "sorted(str(n) for n in range(2_000_000))"


def write_profile(path, samples, types=CPU, age=20, duration=10, start=0x400000, comments=()):
    """`samples` are (labels, names from the leaf up, values).

    A count in place of the values stands for itself and count * PERIOD.
    """
    strings, locations = {"": 0}, {}

    def text(string):
        return strings.setdefault(string, len(strings))

    def label(key, value):
        return encode((1, text(key)), (3, value) if isinstance(value, int) else (2, text(value)))

    fields = [(1, encode((1, text(name)), (2, text(unit)))) for name, unit in types]
    for labels, names, count in samples:
        stack = [locations.setdefault(name, len(locations) + 1) for name in names]
        pairs = ((3, label(*pair)) for pair in labels.items())
        values = [count, count * PERIOD] if isinstance(count, int) else list(count)
        fields.append((2, encode((1, stack), (2, values), *pairs)))
    file = (5, text("/lib/libfoo.so")), (6, text(BUILD_ID))
    fields.append((3, encode((1, 1), (2, start), (3, start + 0x400000), *file)))
    for name, id in locations.items():
        place = (2, 1), (3, start + (0x1A2B if name == UNNAMED else 0x2000 + id))
        lines = [] if name == UNNAMED else [(4, encode((1, id), (2, 7)))]
        fields.append((4, encode((1, id), *(() if name == "[truncated]" else place), *lines)))
        fields.append((5, encode((1, id), (2, text(name)))))
    fields += [(9, time.time_ns() - age * 10**9), (10, duration * 10**9)]
    fields += [(13, text(comment)) for comment in comments]
    if types == CPU:
        fields += [(11, encode((1, text("cpu")), (2, text("nanoseconds")))), (12, PERIOD)]
    path.write_bytes(gzip.compress(encode(*fields, *((6, string) for string in strings)), 1))
    return path


def write_memory(path, kind, samples, **options):
    """Each count is allocated once and held thrice, in objects of 1,000 bytes."""
    types, comments = (MEMORY, [FIRST_TOUCH]) if kind == "memory" else (HEAP, [])
    valued = [
        (labels, names, [count * MEMORY_FACTORS[type] for type, _ in types])
        for labels, names, count in samples
    ]
    return write_profile(path, valued, types, comments=[*comments, "lost samples: 1"], **options)


def process(service, pid, host="web-1", **more):
    labels = {"host": host, "service_name": service, "pid": pid, "comm": f"worker-{pid}"}
    return {**labels, "thread_name": f"t{pid}", "cgroup": f"/run-{pid}.scope", **more}


def small_host(host="web-1"):
    return [
        (process("nginx", 10, host), ["parse", "serve", "main"], 3),
        (process("nginx", 11, host), ["parse", "serve", "main"], 4),
        (process("nginx", 11, host), ["write", "[truncated]"], 1),
        (process('größe, {x="1"}', 12, host, container_id="c0ffee"), [UNNAMED, "main"], 5),
    ]


def many_stacks(host="web-1"):
    """More samples in one service than Pyroscope takes at once."""
    names = [f"f{i}" for i in range(130)]
    return [(process("busy", 1, host), [a, b, "main"], 1) for a in names for b in names]


def long_names(host="web-1", services=40, each=100):
    """By default more bytes than Pyroscope takes at once, and more than its burst."""
    return [
        (process(f"service-{s}", s + 1, host), [f"f{s}_{i}_{'x' * 1200}", "main"], 1 + i)
        for s in range(services)
        for i in range(each)
    ]


def deep_stack(host="web-1"):
    return [(process("deep", 1, host), ["leaf", *["recurse"] * 1500, "main"], 9)]


def sent_stacks(samples):
    """Counts by service and stack."""
    counts = Counter()
    for labels, names, count in samples:
        counts[labels["service_name"], tuple(names)] += count
    return counts


def shown_names(sample):
    return tuple(
        frame.name or f"{frame.mapping.file.rpartition('/')[2]}+{frame.offset:#x}"
        for frame in sample.frames
    )


def received_stacks(all_series):
    counts = Counter()
    for series in all_series:
        for sample in series.profile.samples:
            labels = {**series.labels, **sample.labels}
            service = labels.get("service_name") or labels["service.name"]
            counts[service, shown_names(sample)] += sample.values[0]
    return counts
