"""The calls that KnownCalls.java makes."""

import re

from support.java import PROGRAMS, is_named
from support.recording import samples_in

SOURCE = (PROGRAMS / "KnownCalls.java").read_text().splitlines()
CALLS = {
    "Job.run": ["work"],
    "work": "chain shares descend inC copy dispatch recover indirect allocate größe𝛑".split(),
    "chain": ["middle"],
    "shares": ["sixty", "thirty", "ten"],
    "descend": ["descend", "bottom"],
    "inC": ["calledBack"],
    "dispatch": ["lambda"],
    "recover": ["fail"],
    "fail": ["fail"],
    **dict.fromkeys("bottom middle sixty thirty ten calledBack indirect größe𝛑".split(), ["spin"]),
}


def own_frames(sample):
    """The program's methods as (short name, line), leaf first."""
    return [
        (re.sub(r"^demo\.KnownCalls.|\$static.*", "", frame.name), frame.line)
        for frame in sample.frames
        if frame.name.startswith("demo.KnownCalls") and "$$Lambda" not in frame.name
    ]


def assert_calls_are_known(profile):
    for sample in samples_in(profile, "demo.KnownCalls.work"):
        if not is_named(sample):
            continue
        frames = own_frames(sample)
        for (callee, _), (caller, line) in zip(frames, frames[1:], strict=False):
            assert callee in CALLS.get(caller, []), frames
            if line and callee != "lambda" and caller != "indirect":
                assert f"{callee}(" in SOURCE[line - 1], frames
