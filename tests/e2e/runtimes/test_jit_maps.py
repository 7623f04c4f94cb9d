"""Names from perf maps and jitdump files: of Node.js, and of a JIT whose every step is known."""

import shutil

import pytest
from python_stacks import PROGRAMS

from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, profd
from support.recording import from_frame, record, user_names

# A container of its own, in which the command has PID 1 and an empty /tmp.
OWN_TMP = 'exec 3<"$1"; shift; mount -t tmpfs tmp /tmp; {}; exec /proc/self/fd/3 "$@"'


def contained(program, *arguments, before=":"):
    return [*OWN_PID_NAMESPACE, "sh", "-c", OWN_TMP.format(before), "-", program, *arguments]


@pytest.fixture
def toy_jit(compiled):
    return compiled("runtimes/toy_jit.c")


def leaves_by_thread(profile, threads):
    """The names that the generated code had, as samples by (thread name, function name)."""
    found = {}
    for sample in profile.samples:
        names = user_names(sample)
        if sample.labels["thread_name"] in threads and names[1:2] == ["main"]:
            key = sample.labels["thread_name"], names[0]
            found[key] = found.get(key, 0) + sample.values[0]
    return found


@pytest.mark.sanitized
@pytest.mark.parametrize("way", ["map", "rewrite", "replace"])
def test_a_map_is_found_in_a_container_and_its_latest_entry_wins(toy_jit, way, tmp_path):
    profile = record(tmp_path, *contained(toy_jit, way, "early", "much later"))
    found = leaves_by_thread(profile, ["early", "much later"])
    assert found["early", "early"] >= 50 and found["much later", "much later"] >= 300
    assert ("much later", "early") not in found


@pytest.mark.sanitized
def test_a_jitdump_names_each_sample_as_of_its_own_time(toy_jit, tmp_path):
    names = ["first", "second", "<b>;\x1b[0m", "last"]
    found = leaves_by_thread(record(tmp_path, toy_jit, "dump", *names, cwd=tmp_path), names)
    for name in names:
        assert found[name, name] >= 30
    assert all(thread == function for thread, function in found if function in names)


@pytest.mark.parametrize(
    "plant",
    [
        "touch /tmp/perf-1.map; chown nobody /tmp/perf-1.map; chmod 666 /tmp/perf-1.map",
        "touch /tmp/other; ln -s other /tmp/perf-1.map",
    ],
)
def test_a_map_that_is_not_the_users_own_file_is_ignored(toy_jit, plant, tmp_path):
    path = tmp_path / "out.pb.gz"
    command = contained(toy_jit, "map", "planted", before=f"chmod 755 /tmp; {plant}")
    result = profd("record", "-F", 999, "-o", path, "--", *command)
    found = leaves_by_thread(read_profile(path), ["planted"])
    assert sum(found.values()) >= 300 and ("planted", "planted") not in found
    assert result.stderr.count("another user owns the file") == ("chown" in plant)


def test_damaged_lines_cost_only_themselves(toy_jit, tmp_path):
    junk = "(echo zz; echo 10; head -c 100000 /dev/zero; echo) >/tmp/perf-1.map"
    profile = record(tmp_path, *contained(toy_jit, "map", "sound", before=junk))
    assert leaves_by_thread(profile, ["sound"])["sound", "sound"] >= 300


def test_the_tiers_of_a_javascript_function_have_one_name(toy_jit, tmp_path):
    entries = [f"JS:{mark}work /app.js:2:14" for mark in ("~", "*", "*'", "+'")]
    profile = record(tmp_path, toy_jit, "dump", *entries, cwd=tmp_path)
    assert {f.name for s in profile.samples for f in s.frames if f.file == "/app.js"} == {"work"}


def test_node_has_whole_stacks_with_its_functions(tmp_path):
    flags = ["--perf-basic-prof", "--no-turbo-inlining", "--interpreted-frames-native-stack"]
    script = (
        f'exec 3<{PROGRAMS}/known_node.js; mount -t tmpfs tmp /tmp; cd /tmp; exec "$@" - 700 <&3'
    )
    profile = record(
        tmp_path, "unshare", "-m", "sh", "-c", script, "-", shutil.which("node"), *flags
    )

    def functions(sample):
        return [name for name in sample.names if name in ("spin", "middle", "outer")]

    spinning = [sample for sample in profile.samples if "spin" in functions(sample)]
    for sample in spinning:
        found = zip(from_frame(sample, "spin"), ["spin", "middle", "outer"], strict=False)
        assert all(name in (true, "", "[truncated]") for name, true in found), sample.names
    assert profile.total(where=lambda s: functions(s) == ["spin", "middle", "outer"]) >= 400
    assert profile.share(lambda sample: not sample.truncated) >= 0.97
