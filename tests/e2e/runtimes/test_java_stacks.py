"""Known call chains, in each way that HotSpot runs a method."""

import subprocess

import pytest

from support.java import PROGRAMS, java_home, record_running
from support.known_calls import SOURCE, assert_calls_are_known, own_frames
from support.recording import from_frame, record, samples_in, user_names

JOBS = "chain shares deep jni copy dispatch recover indirect unicode allocate".split()
# Flags decide only what runs the code. -Xbatch waits for the compiler, however busy the host is.
MODES = {
    "default": [],
    "interpreter": ["-Xint"],
    "c1": ["-Xbatch", "-XX:TieredStopAtLevel=1"],
    "c2": ["-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=1000"],
    "not_inlined": ["-Xbatch", "-XX:-Inline"],
}
SLOW_MODES = {
    "frame_pointers": ["-XX:+PreserveFramePointer"],
    "serial": ["-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xshare:off"],
    "zgc": ["-XX:+UseZGC"],
}


def line_of(text):
    (number,) = (number for number, line in enumerate(SOURCE, 1) if text in line)
    return number


def in_job(job):
    return lambda sample: sample.labels["thread_name"] == job


def share_in(profile, job, predicate):
    total = profile.total(where=in_job(job))
    assert total >= 50, job
    return profile.total(where=lambda sample: in_job(job)(sample) and predicate(sample)) / total


@pytest.fixture(
    scope="module", params=[*MODES, *(pytest.param(m, marks=pytest.mark.slow) for m in SLOW_MODES)]
)
def mode(request):
    return request.param


@pytest.fixture(scope="module")
def profile(java, mode, tmp_path_factory):
    # Were it inlined, the JIT's tables would give it some instructions of the way down.
    out_of_line = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::bottom"]
    java = [*java, *out_of_line, *(MODES | SLOW_MODES)[mode]]
    return record_running(tmp_path_factory.mktemp("known"), java, "demo.KnownCalls", 120, *JOBS)[0]


def test_stacks_reach_the_start_of_the_thread(profile):
    for job in JOBS:
        assert share_in(profile, job, lambda s: not s.truncated) >= 0.9, job
    assert profile.share(lambda sample: not sample.truncated) >= 0.97
    for sample in samples_in(profile, "demo.KnownCalls$Job.run"):
        if not sample.truncated:
            callers = from_frame(sample, "demo.KnownCalls$Job.run")
            assert callers[1:3] == ["call_stub", "JavaCalls::call_helper"]
            assert callers[-2] == "start_thread"


def test_no_stack_shows_a_call_that_the_source_lacks(profile):
    assert_calls_are_known(profile)


def test_a_chain_has_each_method_with_its_file_and_line(profile):
    chain = [
        ("middle", line_of("return spin(rounds) + 1")),
        ("chain", line_of("middle(8000)")),
        ("work", line_of('case "chain"')),
        ("Job.run", line_of("work(getName())")),
    ]
    loop = line_of("x * 6364136223846793005L")
    assert share_in(profile, "chain", lambda s: own_frames(s) == [("spin", loop), *chain]) > 0.75
    frames = [f for s in profile.samples for f in s.frames if f.name == "demo.KnownCalls.chain"]
    assert {(frame.file, frame.start_line) for frame in frames} == {
        ("demo/KnownCalls.java", line_of("middle(8000)"))
    }


def test_methods_are_marked_as_inlined_only_where_they_were(profile, mode):
    def has_inlined(sample):
        return any(frame.inlined and frame.name.startswith("demo.") for frame in sample.frames)

    if mode in ("interpreter", "not_inlined"):
        assert profile.total(where=has_inlined) == 0
    elif mode in ("c1", "c2"):
        assert share_in(profile, "chain", has_inlined) > 0.5


def test_time_is_shared_out_as_it_was_spent(profile):
    for method, share in {"sixty": 0.6, "thirty": 0.3, "ten": 0.1}.items():
        name = f"demo.KnownCalls.{method}"
        found = share_in(profile, "shares", lambda sample, name=name: name in sample.names)
        assert found == pytest.approx(share, abs=0.25), method


def test_deep_recursion_keeps_every_frame(profile):
    for sample in samples_in(profile, "demo.KnownCalls.descend"):
        if "demo.KnownCalls.spin" in sample.names and not sample.truncated:
            assert sample.names.count("demo.KnownCalls.descend") == 1001


def test_java_and_c_call_each_other_in_one_stack(profile):
    from_c = ["Java_demo_KnownCalls_inC", "demo.KnownCalls.inC", "demo.KnownCalls.work"]
    for sample in samples_in(profile, "spin_in_c", at_least=3):
        assert from_frame(sample, "spin_in_c")[1:4] == from_c
    for sample in samples_in(profile, "demo.KnownCalls.calledBack", at_least=3):
        if not sample.truncated:
            assert from_frame(sample, "demo.KnownCalls.calledBack")[1] == "call_stub"
            assert from_frame(sample, "jni_CallStaticLongMethod")[1:4] == from_c


def test_stubs_and_the_jvm_itself_lead_back_to_java(profile):
    def is_called_from_java(sample):
        names = user_names(sample)
        return names[:1] and not names[0].startswith("demo.") and "demo.KnownCalls.work" in names

    assert share_in(profile, "copy", is_called_from_java) > 0.7
    for sample in samples_in(profile, "JVM_FillInStackTrace", at_least=3):
        if in_job("recover")(sample) and not sample.truncated:
            assert sample.names.count("demo.KnownCalls.fail") == 6


def test_names_beyond_ascii_become_utf8(profile):
    assert share_in(profile, "unicode", lambda s: "demo.KnownCalls.größe𝛑" in s.names) > 0.75


@pytest.mark.slow
def test_java_and_c_call_each_other_through_the_foreign_function_interface(tmp_path):
    tools = java_home(25) / "bin"
    subprocess.run([tools / "javac", "-d", tmp_path, PROGRAMS / "newer/Foreign.java"], check=True)
    java = [tools / "java", "--enable-native-access=ALL-UNNAMED", "-cp", tmp_path]
    samples = samples_in(record(tmp_path, *java, "Foreign"), "Foreign.compare")
    whole = [sample for sample in samples if not sample.truncated]
    assert sum(s.values[0] for s in whole) >= 0.9 * sum(s.values[0] for s in samples)
    assert all({"upcall_stub", "Foreign.sort"} <= set(sample.names) for sample in whole)
