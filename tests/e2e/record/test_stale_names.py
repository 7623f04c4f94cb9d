"""Code that has taken the place of other code does not lend it its names."""

import os
import shutil

import pytest

from support.pprof import read_profile
from support.profd import profd
from support.recording import record


@pytest.mark.parametrize("way", ["map", "rewrite", "replace"])
def test_a_perf_map_gives_no_sample_the_name_of_later_code(compiled, tmp_path, way):
    own_tmp = 'exec 3<"$0"; mount -t tmpfs tmp /tmp; exec /proc/self/fd/3 "$@"'
    toy_jit, names = compiled("runtimes/toy_jit.c"), ["first", "second"]
    profile = record(tmp_path, "unshare", "-m", "sh", "-c", own_tmp, toy_jit, way, *names)
    found = {(s.labels["thread_name"], name) for s in profile.samples for name in s.names}
    assert {pair for pair in found if pair[1] in names} == {(name, name) for name in names}


def test_a_file_without_a_build_id_is_known_by_its_contents(compiled, tmp_path):
    recorded = compiled("daemon_load.c", "-Wl,--build-id=none")
    other = compiled("daemon_load.c", "-Wl,--build-id=none", "-Dsteady_work=wrong_name")
    program, raw, named = tmp_path / "app", tmp_path / "raw.pb.gz", tmp_path / "named.pb.gz"
    shutil.copy(recorded, program)
    profd("record", "--symbols", "none", "-o", raw, "--", program, 0.2)

    def names_with(binary, *flags):
        # As a package manager does, which gives a file the time of its build.
        shutil.copy(binary, program)
        os.utime(program, (1e9, 1e9))
        messages = profd("symbolize", raw, "-o", named, *flags).stderr
        return {name for sample in read_profile(named).samples for name in sample.names}, messages

    for flags in [(), ("--debug-dir", tmp_path)]:
        names, messages = names_with(other, *flags)
        assert "wrong_name" not in names and "not the recorded file" in messages
    assert "steady_work" in names_with(recorded)[0]
