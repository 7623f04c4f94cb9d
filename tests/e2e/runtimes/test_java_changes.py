"""JVMs that reuse their memory, or that profd does not know."""

import re

import pytest

from support.java import DEBIAN_VERSION, java_home, record_running, skip_unless_known, version_of
from support.recording import record

CHURN_FLAGS = {
    "default": [],
    "no_counters": ["-XX:-UsePerfData"],
    "interpreter": ["-Xint"],
    "small_code_cache": ["-XX:ReservedCodeCacheSize=3m", "-Xbatch"],
    "concurrent": ["-XX:+UseG1GC", "-XX:+ExplicitGCInvokesConcurrent"],
    "zgc": ["-XX:+UseZGC"],
}


def log_flags(java, path, topic, older_flag):
    if version_of(java) >= (11 if topic == "class+unload" else 17):
        return [f"-Xlog:{topic}:file={path}"]
    to_file = ["-XX:+LogVMOutput", "-XX:-DisplayVMOutput", f"-XX:LogFile={path}"]
    return ["-XX:+UnlockDiagnosticVMOptions", *to_file, f"-XX:+{older_flag}"]


def plugins_in(sample):
    return {found[1] for name in sample.names if (found := re.match(r"demo\.(Plugin\d+)\.", name))}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=pytest.mark.sanitized if case == "default" else pytest.mark.slow)
        for case in CHURN_FLAGS
    ],
)
def test_unloaded_code_never_gets_the_name_of_its_successor(java, case, tmp_path):
    log = tmp_path / "unloading.log"
    skip_unless_known(java, CHURN_FLAGS[case])
    flags = [*CHURN_FLAGS[case], *log_flags(java, log, "class+unload", "TraceClassUnloading")]
    profile = record(tmp_path, *java, *flags, "demo.Churn", 16, 15, 600)
    assert log.read_text().count("demo.Plugin") >= 6
    named = set()
    for sample in profile.samples:
        if sample.labels["thread_name"].startswith("Plugin"):
            assert plugins_in(sample) <= {sample.labels["thread_name"]}
            named |= plugins_in(sample)
    assert len(named) >= 6


def test_a_class_that_comes_back_does_not_name_what_ran_in_between(java, tmp_path):
    profile = record(tmp_path, *java, "-Xint", "-Dnames=2", "demo.Churn", 40, 25, 25)
    running = [s for s in profile.samples if s.labels["thread_name"].startswith("Plugin")]
    assert sum(sample.values[0] for sample in running) >= 100
    for sample in running:
        assert plugins_in(sample) <= {sample.labels["thread_name"]}


def test_recompiled_code_keeps_its_own_name(java, tmp_path):
    log = tmp_path / "compiled.log"
    flags = ["-Xbatch", *log_flags(java, log, "jit+compilation=debug", "PrintCompilation")]
    # Of two methods inlined side by side, the JIT's tables cannot always tell which is running.
    flags += ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::spin"]
    profile, _ = record_running(tmp_path, [*java, *flags], "demo.Recompiled")
    assert len(re.findall(r"::hot .*made not entrant", log.read_text())) >= 2
    named = set()
    for sample in profile.samples:
        shapes = {found[1] for n in sample.names if (found := re.match(r"demo.*\$(\w+)\.spin", n))}
        phases = {found[1] for n in sample.names if (found := re.search(r"\.with(\w+)", n))}
        if shapes and phases:
            assert shapes == phases, sample.names
            named |= shapes
    assert named == {"First", "Second", "Third", "Fourth"}


def check_left_alone(directory, java, version):
    profile, messages = record_running(directory, java, "demo.KnownCalls", 150, "recover")
    assert messages.count(f"HotSpot {version}, whose Java methods profd cannot name") == 1
    names = {name for sample in profile.samples for name in sample.names}
    assert not any(name.startswith(("demo.", "java.")) for name in names)
    assert "JVM_FillInStackTrace" in names


def test_an_unknown_version_keeps_its_native_frames(program_flags, tmp_path):
    java = [java_home(DEBIAN_VERSION) / "bin/java", *program_flags, "-Dclaim=99"]
    check_left_alone(tmp_path, java, 99)


@pytest.mark.slow
def test_a_real_release_that_is_not_supported_keeps_its_native_frames(program_flags, tmp_path):
    check_left_alone(tmp_path, [java_home(23) / "bin/java", *program_flags], 23)
