"""Reads pprof profiles for tests, through the real pprof or directly."""

import functools
import gzip
import os
import subprocess
import tempfile
from dataclasses import dataclass

from support.protobuf import Message

TIMES_FIELD = 7072  # of Profile; it is profd's own


@dataclass(frozen=True)
class Mapping:
    id: int
    start: int
    limit: int
    offset: int
    file: str
    build_id: str
    has_functions: bool
    has_filenames: bool
    has_line_numbers: bool
    has_inline_frames: bool


@dataclass(frozen=True)
class Frame:
    """One Line of a Location, or a Location without any or with a stand-in: its name is empty."""

    address: int
    mapping: Mapping | None
    name: str = ""
    system_name: str = ""
    file: str = ""
    line: int = 0
    start_line: int = 0
    inlined: bool = False
    stand_in: str = ""  # such as "libfoo.so+0x1a2b"

    @property
    def offset(self):
        """The offset in the mapped file."""
        return self.address - self.mapping.start + self.mapping.offset


@dataclass
class Sample:
    values: list[int]
    labels: dict[str, str | int]
    frames: list[Frame]  # leaf first

    @property
    def names(self):
        return [frame.name for frame in self.frames]

    @property
    def truncated(self):
        return bool(self.frames) and self.frames[-1].name == "[truncated]"


@dataclass
class Profile:
    sample_types: list[tuple[str, str]]  # (type, unit)
    period_type: tuple[str, str]
    period: int
    time: int  # nanoseconds since the epoch
    duration: int  # nanoseconds
    comments: list[str]
    mappings: list[Mapping]
    samples: list[Sample]

    def column(self, type=None):
        """The position of a sample type in `values`; by default the first, which is a count."""
        return [name for name, _ in self.sample_types].index(type) if type else 0

    def total(self, type=None, where=lambda sample: True):
        column = self.column(type)
        return sum(sample.values[column] for sample in self.samples if where(sample))

    def share(self, predicate, type=None):
        """The part of the total, from 0 to 1, in the samples that the predicate accepts."""
        assert self.total(type), "the profile is empty"
        return self.total(type, predicate) / self.total(type)

    def counter(self, name):
        """The number in a comment such as "lost samples: 3"."""
        (comment,) = (text for text in self.comments if text.startswith(f"{name}: "))
        return int(comment.removeprefix(f"{name}: "))


def is_stand_in(frame):
    file = frame.mapping.file.rpartition("/")[2] if frame.mapping else ""
    return not frame.system_name and frame.name.startswith(f"{file}+0x")


def decode_profile(data):
    """Decodes gzipped or plain bytes. Strings that are not UTF-8 and unknown ids raise."""
    root = Message(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    strings = root.strings(6)
    assert strings[0] == ""

    def text(message, number):
        return strings[message.uint(number)]

    mappings = {
        m.uint(1): Mapping(
            *map(m.uint, (1, 2, 3, 4)),
            text(m, 5),
            text(m, 6),
            *(m.uint(n) > 0 for n in range(7, 11)),
        )
        for m in root.messages(3)
    }
    functions = {function.uint(1): function for function in root.messages(5)}

    def frames_of(location):
        place = location.uint(3), mappings[location.uint(2)] if location.uint(2) else None
        lines = location.messages(4)
        frames = []
        for line in lines:
            function = functions[line.uint(1)]
            names = (text(function, number) for number in (2, 3, 4))
            frames.append(
                Frame(*place, *names, line.int(2), function.int(5), line is not lines[-1])
            )
        if len(frames) == 1 and is_stand_in(frames[0]):
            return [Frame(*place, stand_in=frames[0].name)]
        return frames or [Frame(*place)]

    locations = {location.uint(1): frames_of(location) for location in root.messages(4)}
    samples = [
        Sample(
            values=sample.ints(2),
            labels={text(label, 1): text(label, 2) or label.int(3) for label in sample.messages(3)},
            frames=[frame for id in sample.uints(1) for frame in locations[id]],
        )
        for sample in root.messages(2)
    ]
    return Profile(
        sample_types=[(text(type, 1), text(type, 2)) for type in root.messages(1)],
        period_type=(text(root.message(11), 1), text(root.message(11), 2)),
        period=root.int(12),
        time=root.int(9),
        duration=root.int(10),
        comments=[strings[index] for index in root.uints(13)],
        mappings=list(mappings.values()),
        samples=samples,
    )


@functools.cache
def pprof_program(go):
    """What `go tool pprof` runs. Newer Go takes far longer to find it than it takes to run."""
    return subprocess.check_output([go, "tool", "-n", "pprof"], text=True).strip()


def go_pprof(*arguments, symbolize="none", go="go"):
    """Runs `go tool pprof`, and gives its standard output as bytes."""
    with tempfile.TemporaryDirectory() as scratch:
        result = subprocess.run(
            [pprof_program(go), f"-symbolize={symbolize}", *map(str, arguments)],
            capture_output=True,
            env={**os.environ, "PPROF_TMPDIR": scratch},
        )
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stdout


def read_profile(path, symbolize="none", go="go"):
    """Has the real pprof validate and rewrite the file, and decodes that."""
    return decode_profile(go_pprof("-proto", path, symbolize=symbolize, go=go))
