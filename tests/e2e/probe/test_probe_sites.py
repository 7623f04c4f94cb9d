"""`profd probe`: which sites a name has, and what is said when it has none."""

import re
import shutil
import subprocess

import pytest

from support.probes import list_sites
from support.profd import PROFD, profd


def instruction_starts(binary):
    listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", binary], text=True)
    return {int(address, 16) for address in re.findall(r"^ +([0-9a-f]+):\t", listing, re.M)}


@pytest.mark.sanitized
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_every_copy_is_listed_with_points_on_instruction_boundaries(compiled, compiler):
    binary = compiled("known_calls.c", "-g", compiler=compiler)
    starts = instruction_starts(binary)
    sites = list_sites(binary, "choosing")
    assert [site["caller"] for site in sites] == ["in_a_row", "in_a_loop", "in_branches"]
    for site in sites:
        assert site["kind"] == "inlined"
        with open(site["file"]) as source:
            assert "COUNTED(choosing)" in source.readlines()[site["line"] - 1]
        assert site["entries"]
        assert site["exits"]
        assert {int(address, 16) for address in site["entries"] + site["exits"]} <= starts


@pytest.mark.parametrize("flag", ["-gsplit-dwarf", "-gline-tables-only"])
def test_debug_information_that_hides_inlined_copies_is_said_to(compiled, flag):
    binary = compiled("timed_calls.cc", "-g", flag, compiler="clang++")
    assert "inlined are not seen" in profd("probe", f"{binary}:_Z3hotv").stderr
    binary = compiled("timed_calls.cc", "-g", compiler="clang++")
    assert not profd("probe", f"{binary}:_Z3hotv").stderr


def test_a_copy_inside_a_copy_names_the_inlined_caller(compiled):
    sites = list_sites(compiled("known_calls.c", "-g", compiler="gcc"), "unlikely")
    assert [site["caller"] for site in sites].count("nesting") == 2


def test_sites_of_a_real_program_are_gdbs_breakpoint_locations():
    sites = list_sites(PROFD, "reader_u32")
    command = ["gdb", "-nx", "-batch", "-ex", "break reader_u32", "-ex", "info breakpoints", PROFD]
    locations = re.findall(
        r"^1\.\d+ +y +(0x\w+)", subprocess.check_output(command, text=True), re.M
    )
    assert len(sites) == len(locations) > 10


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("app::Timer::nap", 2),
        ("app::Timer<long>::nap", 1),
        ("app::step", 1),
        ("fail_if", 1),
        ("(anonymous namespace)::fail_if", 1),
        ("_Z3hotv", 1),
    ],
)
def test_cpp_functions_go_by_their_demangled_names(compiled, name, count):
    sites = list_sites(compiled("timed_calls.cc", "-g"), name)
    assert len(sites) == count


@pytest.mark.sanitized
def test_an_unknown_name_suggests_near_ones(compiled):
    binary = compiled("timed_calls.cc", "-g")
    assert "did you mean app::Timer::nap" in profd("probe", f"{binary}:nap", status=1).stderr
    assert "did you mean descend" in profd("probe", f"{binary}:decsend", status=1).stderr


def test_without_debug_information_the_symbol_table_serves_and_the_cause_is_named(
    compiled, tmp_path
):
    original = compiled("known_calls.c", "-g", compiler="gcc")
    binary, debug = tmp_path / "app", tmp_path / "debug"
    debug.mkdir()
    subprocess.run(["objcopy", "--strip-debug", original, binary], check=True)
    subprocess.run(["objcopy", "--only-keep-debug", original, debug / "app.debug"], check=True)
    (site,) = list_sites(binary, "in_a_row")
    assert site["entries"] == list_sites(original, "in_a_row")[0]["entries"]
    assert "no debug information" in profd("probe", f"{binary}:early", status=1).stderr
    assert list_sites(binary, "early", "--debug-dir", debug) == list_sites(original, "early")


def test_clones_are_sites_and_a_split_function_is_counted_at_its_head(compiled):
    binary = compiled("cloned_calls.c", "-g", "-O3")
    assert {site["kind"] for site in list_sites(binary, "scaled")} == {"clone"}
    parts = [site for site in list_sites(binary, "guarded") if site["kind"] == "part"]
    assert [part["entries"] for part in parts] == [[]]


@pytest.mark.parametrize("target", ["aarch64-linux-gnu", "i386-linux-gnu"])
def test_other_architectures_have_the_same_sites(compiled, target):
    flags = ["-g", "-O1", f"--target={target}", "-nostdlib", "-fuse-ld=lld", "-Wl,-e,main"]
    sites = list_sites(compiled("known_calls.c", *flags, compiler="clang"), "early")
    assert len(sites) == 6
    assert all(site["entries"] and site["exits"] for site in sites)
    assert not any(site["approximate"] for site in sites if site["caller"] == "in_a_row")


@pytest.mark.sanitized
def test_bad_input_is_refused_with_its_cause(compiled, tmp_path):
    assert "FILE:FUNC" in profd("probe", "main", status=2).stderr
    assert "No such file" in profd("probe", f"{tmp_path}/absent:main", status=1).stderr
    assert "ELF" in profd("probe", f"{__file__}:main", status=1).stderr
    odd = shutil.copy(compiled("known_calls.c", "-g", compiler="gcc"), tmp_path / "a:b")
    assert list_sites(odd, "early:return")
