"""`record --event`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, PROFD, profd
from support.receiver import Receiver
from support.recording import in_kernel, record, recording

ASKING = "syscalls:sys_enter_getppid"
HAS_COUNTERS = any(Path("/sys/bus/event_source/devices").glob("*/events/instructions")) or any(
    Path("/sys/bus/event_source/devices").glob("*/cpus")
)


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("known_events.c")


@pytest.fixture
def count(program, tmp_path):
    """Gives the profile of some steps, with the kernel's own counts."""

    def run(event, *steps, flags=(), **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.pb.gz"
        flags = ["-e", event, "--symbols", "names", "--max-cpu", "100%", "-o", path, *flags]
        result = profd("record", *flags, "--", program, *steps, **options)
        profile = read_profile(path)
        profile.path, profile.messages = path, result.stderr
        profile.faults, profile.switches, _ = map(int, result.stdout.split())
        assert profile.counter("lost samples") == 0
        return profile

    return run


def events_in(profile, function):
    return profile.total("events", lambda sample: function in sample.names)


@pytest.mark.sanitized
def test_rare_page_faults_are_all_caught_with_whole_stacks(count):
    profile = count("faults", "touch=100", "fill=50")
    assert profile.sample_types == [("samples", "count"), ("events", "count")]
    assert "event: page-faults" in profile.comments
    assert (events_in(profile, "touch"), events_in(profile, "fill")) == (100, 50)
    assert profile.total("events") == profile.total("samples")
    assert {s.names[-1] for s in profile.samples if "main" in s.names} == {"_start"}


def test_frequent_page_faults_add_up_to_the_kernels_count(count):
    profile = count("minor-faults", "touch=40000")
    assert profile.total("events") == pytest.approx(profile.faults, rel=0.02)
    assert profile.total("samples") < 20000


@pytest.mark.parametrize(("modifier", "expected"), [("u", (100, 0)), ("k", (0, 50))])
def test_a_modifier_chooses_user_code_or_the_kernel(count, modifier, expected):
    profile = count(f"page-faults:{modifier}", "touch=100", "fill=50")
    assert (events_in(profile, "touch"), events_in(profile, "fill")) == expected
    assert {in_kernel(sample.frames[0]) for sample in profile.samples} == {modifier == "k"}


@pytest.mark.parametrize("event", ["cs", "sched:sched_switch"])
def test_context_switches_are_those_of_the_task_that_leaves(count, event):
    profile = count(event, "nap=100")
    assert 90 <= events_in(profile, "nap") <= profile.switches
    assert all("schedule" in " ".join(s.names) for s in profile.samples if "nap" in s.names)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_migrations_are_counted(count):
    assert events_in(count("migrations", "hop=30"), "hop") == pytest.approx(30, abs=2)


@pytest.mark.parametrize("event", ["cpu-clock", "task-clock"])
def test_a_clock_counts_nanoseconds(count, event):
    profile = count(event, "spin=400", flags=["-F", 999])
    assert events_in(profile, "spin") == pytest.approx(400e6, rel=0.25)


@pytest.mark.sanitized
def test_a_flood_is_thinned_without_bias_and_spares_a_rare_caller(count):
    profile = count(ASKING, "flood=500000")
    assert profile.total("events") == pytest.approx(1000020, rel=0.02)
    assert events_in(profile, "left") == pytest.approx(500000, rel=0.1)
    assert events_in(profile, "seldom") == 20
    assert profile.total("samples") < 100000


def test_an_interpreter_has_its_frames(tmp_path):
    script = (
        "import os, time\ndef ask():\n os.getppid()\n time.sleep(.02)\nfor _ in range(40): ask()"
    )
    profile = record(tmp_path, sys.executable, "-c", script, flags=["-e", ASKING])
    assert profile.total("events") == 40
    assert events_in(profile, "ask") >= 1


def test_only_the_target_counts_and_other_users_of_the_tracepoint_miss_nothing(
    program, spawn, count, tmp_path
):
    process = spawn(program, "wait=1", "ask=7", "wait=1", stdin=subprocess.PIPE)
    with recording(tmp_path / "running", "-e", ASKING, "-p", process.pid):
        assert count(ASKING, "ask=11").total("events") == 11
        script = (
            "mount -t tracefs none /mnt; "
            f"{program} count_own=$(cat /mnt/events/syscalls/sys_enter_getppid/id)"
        )
        subprocess.run(["unshare", "--mount", "sh", "-ec", script], check=True)
        process.communicate(b"\n\n")
    assert read_profile(tmp_path / "running").total("events") == 7


@pytest.mark.parametrize("target", ["-a", "--name known_events"])
def test_wider_targets_are_counted(program, tmp_path, target):
    script = f"""
        mkfifo go messages
        {program} wait=1 ask=25 wait=1 <go & exec 3>go
        until grep -q known_events /proc/$!/comm; do sleep 0.01; done
        asker=$!
        {PROFD} record -e {ASKING} {target} --symbols names -o out 2>messages & exec 4<messages
        grep -qm1 recording <&4
        printf '\\n\\n' >&3; wait $asker
        kill $!; cat <&4; wait $!"""
    subprocess.run([*OWN_PID_NAMESPACE, "bash", "-ec", script], cwd=tmp_path, check=True)
    profile = read_profile(tmp_path / "out")
    assert profile.total("events", lambda sample: sample.labels["comm"] == "known_events") == 25


@pytest.mark.parametrize("setup", ["mount -t tmpfs none", "mount -t tracefs none"])
def test_tracefs_need_not_be_mounted_and_is_left_as_it_was(count, setup):
    script = (
        f'{setup} /sys/kernel/tracing; before=$(cat /proc/mounts); "$@"; '
        '[ "$before" = "$(cat /proc/mounts)" ]'
    )
    prefix = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    assert count(ASKING, "ask=3", prefix=prefix).total("events") == 3


def test_profiles_of_different_events_are_not_mixed(count, tmp_path):
    faults, again, asks = (count(e, "ask=5") for e in ["page-faults", "faults", ASKING])
    assert f"{ASKING} events: 5 in" in profd("report", asks.path).stdout
    assert f'"title":"{ASKING} in ' in profd("report", asks.path, "--format", "html").stdout
    profd("report", faults.path, "--base", again.path)
    reduced = tmp_path / "reduced.pb.gz"
    profd("report", faults.path, again.path, "-o", reduced)
    for arguments in [[faults.path], ["--base", faults.path], [reduced]]:
        refusal = profd("report", asks.path, *arguments, status=1).stderr
        assert ASKING in refusal and "page-faults" in refusal


@pytest.mark.parametrize("protocol", ["pyroscope", "parca", "otlp"])
def test_an_upload_says_which_event_it_counts(count, protocol):
    with Receiver().start() as receiver:
        count(ASKING, "ask=5", flags=["--upload", receiver.url, "--protocol", protocol])
        profiles = [series.profile for series in receiver.series]
    assert {p.period_type for p in profiles} == {("syscalls_sys_enter_getppid", "count")}
    assert sum(p.total("events") for p in profiles if ("events", "count") in p.sample_types) == 5


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ("page-fault", "no event 'page-fault' (did you mean page-faults?)"),
        ("sched:sched_swich", "did you mean sched:sched_switch?"),
        ("sched_switch", "did you mean sched:sched_switch?"),
        ("syscall:sys_enter_getppid", f"did you mean {ASKING}?"),
        ("nothing-like-it", "--list-events"),
        ("ftrace:function", "no tracepoint"),
        ("sched:..", "no tracepoint"),
        ("sched:*", "one event at a time"),
        ("sched:sched_switch:u", "no modifier"),
        ("cycles:pp", "only u"),
        ("nowhere/event=1/", "no unit"),
    ],
)
def test_a_wrong_name_is_refused_before_the_command_runs(tmp_path, event, words):
    result = profd("record", "-e", event, "--", "touch", "ran", status=1, cwd=tmp_path)
    assert words in result.stderr
    assert not list(tmp_path.iterdir())


def test_hardware_counters_are_sampled_or_clearly_refused(count, tmp_path):
    if HAS_COUNTERS:
        assert events_in(count("instructions:u", "spin=300", flags=["-F", 999]), "spin") > 10**7
        return
    for event in ["instructions:u", "LLC-load-misses", "r01c2"]:
        result = profd("record", "-e", event, "--", "true", status=1, cwd=tmp_path)
        assert "no hardware counters" in result.stderr


def test_the_list_has_what_can_be_recorded():
    names = profd("record", "--list-events").stdout.split()
    assert {"page-faults", "cpu-clock", ASKING} <= set(names)
    assert ("instructions" in names) == HAS_COUNTERS


@pytest.mark.parametrize("flags", [["-e", "cs"], ["--off-cpu"]])
def test_one_thing_is_recorded_at_a_time(flags):
    assert "only one" in profd("record", "-e", "faults", *flags, "--", "true", status=2).stderr
