"""Profiles and stores with known contents, for the reports' tests and benchmarks."""

import gzip
import time

from support.protobuf import encode

SECOND = 10**9
PERIOD = 10_000_000
MAPPING_SIZE = 1 << 24
# A frame's name may start with one of these, which chooses its mapping.
MODULES = {"": "/usr/bin/app", "k:": "[kernel.kallsyms]_stext", "j:": "[jit]"}


def profile_bytes(samples, start=1_700_000_000, seconds=10, load=0x400000, file="app.c"):
    """`samples` are (frames from the root down, count, labels), the labels being optional.

    A frame is a name, an offset for one without a name, or a tuple of a function and those that
    are inlined into it. Function N is at line 10 * N of `file`.
    """
    strings, functions, locations = {"": 0}, {}, {}

    def text(string):
        return strings.setdefault(string, len(strings))

    def label(key, value):
        return encode((1, text(key)), (3, value) if isinstance(value, int) else (2, text(value)))

    def line(name):
        function = functions.setdefault(name, len(functions) + 1)
        return 4, encode((1, function), (2, 10 * function))

    def location(frame, id):
        if isinstance(frame, int):
            return encode((1, id), (2, 1), (3, load + frame))
        names = [frame] if isinstance(frame, str) else frame
        prefix = names[0][:2] if names[0][:2] in MODULES else ""
        module = list(MODULES).index(prefix)
        lines = [line(name.removeprefix(prefix)) for name in names]
        address = load + module * MAPPING_SIZE + 0x10000 + id
        return encode((1, id), (2, module + 1), (3, address), *reversed(lines))

    count_type = encode((1, text("samples")), (2, text("count")))
    cpu_type = encode((1, text("cpu")), (2, text("nanoseconds")))
    fields = [(1, count_type), (1, cpu_type), (11, cpu_type), (12, PERIOD)]
    for frames, count, *rest in samples:
        stack = [locations.setdefault(frame, len(locations) + 1) for frame in frames]
        labels = [(3, label(*pair)) for labels in rest for pair in labels.items()]
        fields.append((2, encode((1, stack[::-1]), (2, [count, count * PERIOD]), *labels)))
    for index, path in enumerate(MODULES.values()):
        place = (2, load + index * MAPPING_SIZE), (3, load + (index + 1) * MAPPING_SIZE)
        fields.append((3, encode((1, index + 1), *place, (5, text(path)), (6, text(f"0{index}")))))
    fields += [(4, location(frame, id)) for frame, id in locations.items()]
    for name, id in functions.items():
        fields.append((5, encode((1, id), (2, text(name)), (4, text(file)))))
    fields += [(9, start * SECOND), (10, seconds * SECOND)]
    return gzip.compress(encode(*fields, *((6, string) for string in strings)), 1)


def write_profile(path, samples, **options):
    path.write_bytes(profile_bytes(samples, **options))
    return path


def stored_path(store, start, seconds=10):
    """Where a store keeps the CPU profile that starts at this second."""
    (store / "v1").mkdir(parents=True, exist_ok=True)
    moment = time.strftime("%Y%m%dT%H%M%S", time.gmtime(start))
    return store / f"v1/cpu_{moment}.000Z_{seconds * 1000}ms_{start}-{start}_raw.pb.gz"


def store_profile(store, start, samples, seconds=10):
    return write_profile(stored_path(store, start, seconds), samples, start=start, seconds=seconds)
