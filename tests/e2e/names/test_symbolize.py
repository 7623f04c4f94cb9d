"""`profd symbolize` as a command."""

import shutil
import time

import pytest

from support.names import Binary, move, split_debug, symbolize
from support.pprof import decode_profile, read_profile
from support.profd import profd
from support.protobuf import encode


def lines_of(chains):
    return [[(frame.name, frame.file, frame.line) for frame in chain] for chain in chains]


@pytest.mark.sanitized
@pytest.mark.parametrize("flags", ["-fuse-ld=bfd", "-no-pie", "-fuse-ld=lld", "-fuse-ld=mold"])
def test_debug_file_alone_gives_the_same_names(compiled, tmp_path, flags):
    whole = Binary(compiled("inlined.c", "-g", flags))
    # The start-up code has no sizes, and only the binary has the code that tells them.
    functions = ("_start", "main", "physical", "neighbour")
    addresses = [address for name in functions for address in whole.addresses_of(name)]
    on_the_host, _ = symbolize(whole.profile(addresses))
    assert any(len(chain) == 3 for chain in on_the_host)

    move(split_debug(whole.path, tmp_path)[1], tmp_path / "store/renamed")
    profile = whole.profile(addresses, path="/nowhere/program")
    elsewhere, _ = symbolize(profile, "--debug-dir", tmp_path / "store")
    assert lines_of(elsewhere) == lines_of(on_the_host)


def test_another_build_at_the_recorded_path_is_not_used(compiled):
    recorded, other = Binary(compiled("inlined.c", "-g")), compiled("inlined.c", "-O0")
    chains, messages = symbolize(recorded.profile(recorded.addresses_of("main"), path=other))
    assert not any(chains)
    assert f"another build than {recorded.build_id}" in messages
    assert "--debug-dir" in messages


def test_file_without_a_build_id_must_be_older_than_the_profile(compiled, tmp_path):
    program = Binary(shutil.copy(compiled("inlined.c", "-Wl,--build-id=none"), tmp_path))
    profile = program.profile(program.addresses_of("main"))
    assert all(symbolize(profile + encode((9, time.time_ns())))[0])
    chains, messages = symbolize(profile + encode((9, time.time_ns() - 10**12)))
    assert not any(chains)
    assert "newer than the profile" in messages


@pytest.mark.sanitized
def test_profile_of_another_tool_keeps_all_that_it_had(compiled, tmp_path):
    program = Binary(compiled("inlined.c", "-g"))
    profile = program.profile([program.symbol("neighbour").address])
    address = decode_profile(profile).samples[0].frames[0].address
    profile += encode(
        *((6, text) for text in ("their name", "their.file", "a comment", "key", "value")),
        (5, encode((1, 70), (2, 5), (4, 6))),
        (4, encode((1, 90), (2, 1), (3, address + 1), (4, encode((1, 70), (2, 42))))),
        (2, encode((1, [90]), (2, [-7]), (3, encode((1, 8), (2, 9))))),
        (13, 7),
        (9, 1234),
        (12, 99),
    )
    (tmp_path / "profile").write_bytes(profile)
    profd("symbolize", tmp_path / "profile", "-o", tmp_path / "profile")

    named = read_profile(tmp_path / "profile")
    theirs, ours = sorted(named.samples, key=lambda sample: sample.values)
    assert ours.names == ["neighbour"]
    assert lines_of([theirs.frames]) == [[("their name", "their.file", 42)]]
    assert (theirs.values, theirs.labels) == ([-7], {"key": "value"})
    assert (named.comments, named.time, named.period) == (["a comment"], 1234, 99)


def test_a_profile_that_is_named_in_place_stays_private(tmp_path):
    path = tmp_path / "raw.pb.gz"
    profd("record", "--symbols", "none", "-o", path, "--", "true")
    profd("symbolize", path, "-o", path, umask=0o022)
    assert path.stat().st_mode & 0o777 == 0o600


def test_mistakes_get_one_line_and_harm_no_file(tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("no profile")
    for arguments, status, words in [
        ([precious], 2, "-o FILE"),
        (["-o", precious], 2, "one profile"),
        ([precious, "-o", precious, "--debug-dir", tmp_path / "none"], 2, "No such file"),
        ([precious, "-o", precious], 1, str(precious)),
    ]:
        (line,) = profd("symbolize", *arguments, status=status).stderr.splitlines()
        assert words in line
    assert precious.read_text() == "no profile"


def test_kernel_is_named_from_a_vmlinux_with_its_build_id(compiled, tmp_path):
    image = Binary(shutil.copy(compiled("inlined.c", "-g", "-static"), tmp_path / "vmlinux"))
    # A profile counts the kernel's addresses from the start of its text.
    image.code_offset, image.code_address = 0, image.sections[".text"].address
    profile = image.profile(image.addresses_of("neighbour"), path="[kernel.kallsyms]_stext")
    chains, _ = symbolize(profile, "--debug-dir", tmp_path)
    assert {chain[0].name for chain in chains} == {"neighbour"}
    assert not any(symbolize(profile)[0])
