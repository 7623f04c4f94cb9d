"""Stacks are whole, and no frame is invented."""

import platform

import pytest

from support.recording import from_frame, in_kernel, own_names, record, samples_in, user_names
from support.workloads import counts_for, stock_programs

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86 code")

BUILDS = {
    "pie": ["-pie"],
    "fixed": ["-no-pie"],
    "static": ["-static"],
    "static-pie": ["-static-pie"],
    "i386": ["-m32"],
    "lld": ["-fuse-ld=lld"],
    "gold": ["-fuse-ld=gold"],
    "mold": ["-fuse-ld=mold"],
    "frame-pointers-only": ["-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"],
    "no-tables": ["-fno-asynchronous-unwind-tables", "-fomit-frame-pointer"],
    "no-tables-i386": ["-fno-asynchronous-unwind-tables", "-fomit-frame-pointer", "-m32"],
    "debug-frame-only": ["-fno-asynchronous-unwind-tables", "-g"],
}


def assert_whole_through(profile, binary, *callers):
    """Every stack in the first of these functions has just these frames of the binary above it."""
    for sample in samples_in(profile, callers[0]):
        names = own_names(sample, binary)
        names = [name for name in names[names.index(callers[0]) :] if "libc_start" not in name]
        assert names == [*callers, "main", "_start"], sample.names
        assert not sample.truncated


@x86_only
@pytest.mark.parametrize("build", BUILDS)
def test_every_kind_of_binary_gives_the_same_stack(compiled, tmp_path, build):
    binary = compiled("record/stacks.c", *BUILDS[build])
    profile = record(tmp_path, binary, "chain", 100)
    for sample in profile.samples:
        if "leaf" in sample.names:
            assert from_frame(sample, "leaf")[:4] == ["leaf", "middle", "chain", "main"]
            assert sample.names[-1] == "_start"
    assert len(samples_in(profile, "chain", at_least=80)) > 0
    assert profile.mappings[0].file == str(binary)


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_a_musl_signal_handler_sits_on_what_it_interrupted(compiled, tmp_path, flags):
    binary = compiled("record/stacks.c", *flags, compiler="musl-gcc")
    for sample in samples_in(record(tmp_path, binary, "on_signal", 100), "leaf"):
        own = ["leaf", "handler", "interrupted", "on_signal", "main"]
        assert [name for name in sample.names if name in own] == own
        assert not sample.truncated


@x86_only
@pytest.mark.parametrize("build", ["pie", "i386", "lld", "mold"])
def test_samples_in_stubs_and_prologues_are_whole(compiled, tmp_path, build):
    binary = compiled("record/stacks.c", *BUILDS[build])
    assert_whole_through(record(tmp_path, binary, "stubs", 100, frequency=4999), binary, "stubs")
    binary = compiled("record/endless_stub.c", "-Wl,-z,lazy", *BUILDS[build])
    assert_whole_through(record(tmp_path, binary), binary, "getpgrp@plt", "enter")


@x86_only
@pytest.mark.parametrize("build", ["pie", "i386"])
def test_samples_in_the_vdso_are_whole(compiled, tmp_path, build):
    binary = compiled("record/stacks.c", *BUILDS[build])
    profile = record(tmp_path, binary, "vdso", 150)
    in_vdso = [
        s
        for s in profile.samples
        if any(f.mapping and f.mapping.file == "[vdso]" for f in s.frames)
    ]
    assert sum(sample.values[0] for sample in in_vdso) > 30
    for sample in in_vdso:
        # On i386 every system call passes through it, also those of start and exit.
        assert {"vdso", "__kernel_vsyscall"} & set(sample.names), sample.names
        assert not sample.truncated, sample.names


@pytest.mark.sanitized
def test_kernel_frames_sit_on_their_user_stack(stacks, tmp_path):
    profile = record(tmp_path, stacks, "system_call", 150)
    for sample in samples_in(profile, "vfs_read"):
        places = [in_kernel(frame) for frame in sample.frames]
        assert places == sorted(places, reverse=True)
    assert profile.share(lambda s: {"vfs_read", "system_call", "_start"} <= set(s.names)) > 0.8


@x86_only
@pytest.mark.sanitized
@pytest.mark.parametrize("shape", ["on_signal", "on_signal_stack"])
@pytest.mark.parametrize("build", ["pie", "i386"])
def test_a_signal_handler_sits_on_what_it_interrupted(compiled, tmp_path, build, shape):
    binary = compiled("record/stacks.c", *BUILDS[build])
    profile = record(tmp_path, binary, shape, 100)
    assert_whole_through(profile, binary, "leaf", "handler", "interrupted", shape)


@pytest.mark.parametrize("flags", [[], ["-fno-asynchronous-unwind-tables"]])
@pytest.mark.parametrize("shape", ["large_frame", "realigned"])
def test_unusual_frames_appear_once(compiled, tmp_path, shape, flags):
    stacks = compiled("record/stacks.c", *flags)
    profile = record(tmp_path, stacks, shape, 150, frequency=499)
    assert_whole_through(profile, stacks, "leaf", shape)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    ("shape", "depth"), [("deep", 1000), ("deep", 3000), ("deep_thread", 3000)]
)
def test_deep_recursion_keeps_every_frame(stacks, tmp_path, shape, depth):
    for sample in samples_in(record(tmp_path, stacks, shape, 300, depth, frequency=99), "leaf", 10):
        assert sample.names.count("recurse") == depth
        assert not sample.truncated


def test_a_stack_past_the_limit_is_marked_and_counted(stacks, tmp_path):
    profile = record(tmp_path, stacks, "deep", 200, 20000, frequency=199)
    for sample in samples_in(profile, "leaf", 10):
        assert set(from_frame(sample, "recurse")) == {"recurse", "[truncated]"}
    assert profile.counter("truncated samples") == profile.total(where=lambda s: s.truncated)


@x86_only
@pytest.mark.sanitized
@pytest.mark.parametrize("shape", ["bare", "bad_opcode", "wrong_cfi", "with_frame_pointer"])
def test_a_frame_without_usable_cfi_is_left_by_its_code(compiled, tmp_path, shape):
    # The callers keep frame pointers, which would lead past `choose` without a sign of it.
    binary = compiled("record/odd_frames.c", "-fno-omit-frame-pointer", "-fuse-ld=lld")
    assert_whole_through(record(tmp_path, binary, shape), binary, "leaf", shape, "choose")


@x86_only
def test_a_return_address_whose_call_leads_elsewhere_ends_the_stack(compiled, tmp_path):
    binary = compiled("record/odd_frames.c", "-fno-omit-frame-pointer", "-fuse-ld=lld")
    for sample in samples_in(record(tmp_path, binary, "misleading"), "leaf"):
        assert from_frame(sample, "leaf") == ["leaf", "misleading", "[truncated]"]


@x86_only
def test_generated_code_has_a_frame_of_its_own(compiled, tmp_path):
    binary = compiled("record/odd_frames.c", "-fno-omit-frame-pointer", "-fuse-ld=lld")
    profile = record(tmp_path, binary, "jit")
    assert_whole_through(profile, binary, "leaf", "jit", "choose")
    for sample in samples_in(profile, "leaf"):
        assert sample.frames[sample.names.index("leaf") + 1].mapping.file == "[jit]"


def test_exec_and_exit_have_no_stale_user_frames(lives, tmp_path):
    profile = record(tmp_path, lives, "repeat", 400, "/bin/true", frequency=4999)
    for function in ["load_elf_binary", "do_exit"]:
        for sample in samples_in(profile, function, at_least=3):
            if function == "load_elf_binary" or "exit_mmap" in sample.names:
                assert user_names(sample) == []
    assert profile.share(lambda sample: sample.truncated) < 0.02


@pytest.mark.parametrize(
    "name", ["sqlite3", "python3", "g++", "clang++", "openssl", "xz", "redis-server"]
)
def test_debian_programs_have_whole_stacks_from_the_first_sample(tmp_path, name):
    command = stock_programs(tmp_path, 1)[name]
    profile = record(tmp_path, *command, symbols="none", frequency=999 if "+" not in name else 299)
    counted = counts_for(name)
    total = profile.total(where=counted)
    assert total > 200
    assert profile.total(where=lambda s: counted(s) and s.truncated) <= 0.01 * total
