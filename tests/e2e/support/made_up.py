"""Profiles and stores with known contents, for the reports' tests and benchmarks."""

import gzip
import time
from dataclasses import dataclass

from support.protobuf import encode

SECOND = 10**9
PERIOD = 10_000_000
MAPPING_SIZE = 1 << 24
# A frame's name may start with one of these, which chooses its mapping.
MODULES = {"": "/usr/bin/app", "k:": "[kernel.kallsyms]_stext", "j:": "[jit]"}


@dataclass(frozen=True)
class At:
    """A function with a place of its own. With no binary it is interpreted."""

    name: str
    file: str = ""
    line: int = 0
    binary: str = ""
    start_line: int = 0


FIRST_TOUCH = "memory is shown under the first code to touch each page, not under a later user"
# The sample types and the comments of each kind but `cpu`.
KINDS = {
    "memory": (["alloc_space", "inuse_space"], [FIRST_TOUCH]),
    "heap": (["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"], []),
    "off-cpu": (["waits", "off_cpu"], []),
    "wall": (["samples", "wall"], []),
    "oom": (["inuse_space"], [f"the OOM killer ended this process; its {FIRST_TOUCH}"]),
}
UNITS = {
    "alloc_space": "bytes",
    "inuse_space": "bytes",
    "off_cpu": "nanoseconds",
    "wall": "nanoseconds",
}


def profile_bytes(
    samples, start=1_700_000_000, seconds=10, load=0x400000, file="app.c", kind="cpu"
):
    """`samples` are (frames from the root down, count, labels), the labels being optional.

    A frame is a name, an offset for one without a name, or a tuple of a function and those that
    are inlined into it. Function N is at line 10 * N of `file`. An `At` can stand for a name.
    In another kind than `cpu`, the count is a list of all values.
    """
    strings, functions, locations = {"": 0}, {}, {}
    modules = list(MODULES.values())

    def text(string):
        return strings.setdefault(string, len(strings))

    def label(key, value):
        return encode((1, text(key)), (3, value) if isinstance(value, int) else (2, text(value)))

    def line(name):
        function = functions.setdefault(name, len(functions) + 1)
        return 4, encode((1, function), (2, name.line if isinstance(name, At) else 10 * function))

    def location(frame, id):
        if isinstance(frame, int):
            return encode((1, id), (2, 1), (3, load + frame))
        names = frame if isinstance(frame, tuple) else [frame]
        if isinstance(names[0], At):
            path, lines = names[0].binary, [line(name) for name in names]
        else:
            prefix = names[0][:2] if names[0][:2] in MODULES else ""
            path, lines = MODULES[prefix], [line(name.removeprefix(prefix)) for name in names]
        if not path:
            return encode((1, id), *reversed(lines))
        if path not in modules:
            modules.append(path)
        module = modules.index(path)
        address = load + module * MAPPING_SIZE + 0x10000 + id
        return encode((1, id), (2, module + 1), (3, address), *reversed(lines))

    count_type = encode((1, text("samples")), (2, text("count")))
    cpu_type = encode((1, text("cpu")), (2, text("nanoseconds")))
    fields = [(1, count_type), (1, cpu_type), (11, cpu_type), (12, PERIOD)]
    if kind != "cpu":
        types, comments = KINDS[kind]
        units = [UNITS.get(name, "count") for name in types]
        fields = [
            (1, encode((1, text(a)), (2, text(b)))) for a, b in zip(types, units, strict=True)
        ]
        fields += [(13, text(comment)) for comment in comments]
    for frames, count, *rest in samples:
        stack = [locations.setdefault(frame, len(locations) + 1) for frame in frames]
        labels = [(3, label(*pair)) for labels in rest for pair in labels.items()]
        values = [count, count * PERIOD] if kind == "cpu" else count
        fields.append((2, encode((1, stack[::-1]), (2, values), *labels)))
    fields += [(4, location(frame, id)) for frame, id in locations.items()]
    for index, path in enumerate(modules):
        place = (2, load + index * MAPPING_SIZE), (3, load + (index + 1) * MAPPING_SIZE)
        fields.append((3, encode((1, index + 1), *place, (5, text(path)), (6, text(f"0{index}")))))
    for name, id in functions.items():
        at = name if isinstance(name, At) else At(name, file)
        fields.append(
            (5, encode((1, id), (2, text(at.name)), (4, text(at.file)), (5, at.start_line)))
        )
    fields += [(9, start * SECOND), (10, seconds * SECOND)]
    return gzip.compress(encode(*fields, *((6, string) for string in strings)), 1)


def write_profile(path, samples, **options):
    path.write_bytes(profile_bytes(samples, **options))
    return path


def stored_path(store, start, seconds=10, kind="cpu"):
    """Where a store keeps the profile that starts at this second."""
    (store / "v1").mkdir(parents=True, exist_ok=True)
    moment = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start))
    return store / f"v1/{kind}_{moment}.000Z_{seconds * 1000}ms_{start}-{start}_raw.pb.gz"


def store_profile(store, start, samples, seconds=10, kind="cpu"):
    path = stored_path(store, start, seconds, kind)
    return write_profile(path, samples, start=start, seconds=seconds, kind=kind)
