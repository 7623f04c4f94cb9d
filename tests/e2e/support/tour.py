"""What a profile of programs/tour.c must show, on any kernel and architecture."""

import itertools
import re

from support.profd import ROOT

SOURCE = ROOT / "tests/e2e/programs/tour.c"
OWN_FUNCTIONS = {"main", *re.findall(r"^KEEP static void \*?(\w+)", SOURCE.read_text(), re.M)}
# The program's own frames from the root down. A sample may lie anywhere along one of these.
PATHS = [
    ["main", "repeat", "in_leaf", "leaf"],
    ["main", "repeat", "in_recursion", *["recurse"] * 300, "leaf"],
    ["main", "repeat", "in_prologues", "short_call", "tiny"],
    ["main", "repeat", "in_vdso"],
    ["main", "repeat", "in_system_call"],
    ["main", "repeat", "in_signal", "handler", "leaf"],
    ["in_thread", "repeat", "leaf"],
]


def own_path(sample):
    return [
        frame.name
        for frame in reversed(sample.frames)
        if frame.name in OWN_FUNCTIONS and frame.mapping.file.endswith("/tour")
    ]


def has_mapping(sample, name):
    return any(frame.mapping and frame.mapping.file == name for frame in sample.frames)


def check_tour(profile):
    assert profile.share(lambda sample: sample.truncated) <= 0.01
    seen = [own_path(sample) for sample in profile.samples if not sample.truncated]
    assert [own for own in seen if not any(own == path[: len(own)] for path in PATHS)] == []
    assert [path for path in PATHS if path not in seen] == []
    for function, mapping in [("in_vdso", "[vdso]"), ("in_system_call", "[kernel.kallsyms]_stext")]:
        assert any(function in s.names and has_mapping(s, mapping) for s in profile.samples)
    for sample in profile.samples:
        for frame, caller in itertools.pairwise(sample.frames):
            skips_libc = caller.name == "in_vdso" and frame.mapping.file == "[vdso]"
            assert not skips_libc, sample.names
