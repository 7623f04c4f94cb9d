"""Names in what `profd record` writes."""

import os
from pathlib import Path

import pytest

from support.names import (
    PROGRAMS,
    Binary,
    move,
    record_program,
    run,
    split_debug,
    user_names,
)
from support.pprof import read_profile
from support.profd import profd

CHAIN = ["innermost", "middle", "physical", "main"]


def has_chain(sample):
    return user_names(sample)[:4] == CHAIN


def names_by_place(profile):
    places = {}
    for frame in (frame for sample in profile.samples for frame in sample.frames):
        if frame.mapping and frame.mapping.file.startswith("/"):
            chain = places.setdefault((Path(frame.mapping.file).name, frame.offset), [])
            if (frame.name, frame.line) not in chain:
                chain.append((frame.name, frame.line))
    return places


@pytest.mark.sanitized
def test_naming_later_equals_naming_at_once_and_pprofs_own(compiled, tmp_path):
    # Go's DWARF reader misses code that lies before that of earlier lines, as main() would.
    program = compiled("inlined.c", "-g", "-fno-reorder-functions")
    at_once, _ = record_program(tmp_path, program, 300)
    assert at_once.share(has_chain) > 0.8
    assert at_once.mappings[0].has_inline_frames

    bare, _ = record_program(tmp_path, program, 300, flags=["--symbols", "none"])
    assert not any(name for chain in names_by_place(bare).values() for name, _ in chain)
    profd("symbolize", tmp_path / "profile", "-o", tmp_path / "later")
    later = names_by_place(read_profile(tmp_path / "later"))
    shared = later.keys() & names_by_place(at_once).keys()
    assert {file for file, _ in shared} >= {"inlined", "libc.so.6"}
    assert all(later[place] == names_by_place(at_once)[place] for place in shared)

    by_pprof = names_by_place(read_profile(tmp_path / "profile", symbolize="local"))
    own = [place for place in later if place[0] == "inlined" and later[place][0][1]]
    assert len(own) >= 2
    # Go's pprof gives the physical function, and the innermost line.
    expected = [[(later[place][-1][0], later[place][0][1])] for place in own]
    assert [by_pprof[place] for place in own] == expected


def test_debug_file_is_found_in_the_containers_root(compiled, tmp_path):
    whole = Binary(compiled("inlined.c", "-g", "-static"))
    root = tmp_path / "root"
    _, debug = split_debug(whole.path, root, link=False)
    move(debug, root / "store/file")
    link = root / f"usr/lib/debug/.build-id/{whole.build_id[:2]}/{whole.build_id[2:]}.debug"
    link.parent.mkdir(parents=True)
    link.symlink_to("/store/file")
    # It is gone by the time its frames are named.
    profile, _ = record_program(tmp_path, "chroot", root, "/inlined", 300)
    assert profile.share(has_chain) > 0.8


@pytest.mark.parametrize(
    ("owner", "author", "is_used"), [(12345, 12345, True), (12345, 0, False), (0, 12345, False)]
)
def test_private_debug_file_serves_only_its_owner(compiled, tmp_path, owner, author, is_used):
    # A binary this fresh is read through a copy, which is profd's own.
    stripped, debug = split_debug(compiled("inlined.c", "-g"), tmp_path)
    os.chown(stripped.path, owner, owner)
    os.chown(debug, author, author)
    debug.chmod(0o600)
    profile, _ = record_program(tmp_path, stripped.path, 100)
    assert any(has_chain(sample) for sample in profile.samples) == is_used


def test_cfi_in_a_debug_file_makes_stacks_whole(compiled, tmp_path):
    flags = ["-g", "-fno-asynchronous-unwind-tables", "-fomit-frame-pointer"]
    stripped, debug = split_debug(compiled("hidden_frame.c", *flags), tmp_path, link=False)
    move(debug, tmp_path / "store" / debug.name)
    without, _ = record_program(tmp_path, stripped.path)
    assert without.share(lambda sample: sample.truncated) > 0.9
    profile, _ = record_program(tmp_path, stripped.path, flags=["--debug-dir", tmp_path / "store"])
    assert profile.share(lambda sample: sample.truncated) < 0.02
    assert profile.share(lambda sample: user_names(sample)[:2] == ["spin", "main"]) > 0.9


@pytest.mark.slow
def test_stacks_go_through_musl_with_its_debug_file(tmp_path):
    if "PROFD_MUSL" not in os.environ:
        pytest.skip("PROFD_MUSL does not name the libc.so of a musl built with --enable-debug")
    libc, debug = split_debug(Path(os.environ["PROFD_MUSL"]), tmp_path)
    program = tmp_path / "sorts"
    run("musl-gcc", "-O2", "-o", program, PROGRAMS / "sorts.c", f"-Wl,--dynamic-linker={libc.path}")
    profile, _ = record_program(tmp_path, program)
    assert profile.share(lambda sample: {"qsort_r", "sorts"} <= set(sample.names)) > 0.8
    assert profile.share(lambda sample: sample.truncated) < 0.02
    assert profile.share(lambda sample: sample.names[-1] == "__clone") > 0.1

    debug.unlink()
    profile, _ = record_program(tmp_path, program)
    assert profile.share(lambda sample: sample.truncated) > 0.9


def test_running_kernel_is_named_later_too(tmp_path):
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=3000"]
    record_program(tmp_path, *command, flags=["--symbols", "none"])
    profd("symbolize", tmp_path / "profile", "-o", tmp_path / "later")
    assert read_profile(tmp_path / "later").share(lambda sample: "vfs_read" in sample.names) > 0.5
