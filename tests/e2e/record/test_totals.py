"""Samples add up to the CPU time that the kernel accounted, in the right shares."""

import pytest

from support.recording import record, samples_in

# Prints its own PID and the CPU time of its command, and of nothing else.
TIMED = ["bash", "-c", 'TIMEFORMAT="$$ %3U %3S"; { time "$@"; } 2> times', "bash"]


def record_timed(tmp_path, *command, **options):
    """The profile, the CPU seconds that it and its losses stand for, and the kernel's count."""
    profile = record(tmp_path, *TIMED, *command, cwd=tmp_path, **options)
    shell, user, system = map(float, (tmp_path / "times").read_text().split())
    samples = profile.total(where=lambda sample: sample.labels["pid"] != shell)
    return (
        profile,
        (samples + profile.counter("lost samples")) * profile.period / 1e9,
        user + system,
    )


@pytest.fixture(scope="module")
def shares(compiled):
    return compiled("record/shares.c")


def test_functions_get_their_shares_and_the_total_is_the_kernels(shares, tmp_path):
    profile, sampled, accounted = record_timed(tmp_path, shares, "split", 2000, frequency=1999)
    for function, share in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)]:
        assert profile.share(lambda s, f=function: f in s.names) == pytest.approx(share, abs=0.03)
    assert sampled == pytest.approx(accounted, rel=0.05)
    assert profile.total("cpu") == profile.total("samples") * profile.period


@pytest.mark.parametrize(("milliseconds", "error"), [(400, 0.25), (3000, 0.06)])
def test_work_that_repeats_at_the_sampling_period_is_not_biased(
    shares, tmp_path, milliseconds, error
):
    command = f"{shares} periodic {milliseconds} 2000000 > share"
    profile = record(tmp_path, "sh", "-c", command, cwd=tmp_path, frequency=500)
    share = float((tmp_path / "share").read_text())
    assert profile.share(lambda s: "first_half" in s.names) == pytest.approx(share, abs=error)


def test_short_processes_are_seen_at_a_low_frequency(lives, named, tmp_path):
    # Each lives for under half a period. On a slow CPU, a dynamic loader would take much of that.
    command = lives, "repeat", 250, named("first", "-static"), 20
    profile, sampled, accounted = record_timed(tmp_path, *command, frequency=19)
    # Only about 100 samples, and which CPU the next process runs on is up to chance.
    assert sampled == pytest.approx(accounted, rel=0.35)
    assert profile.share(lambda s: "first" in s.names and not s.truncated) > 0.75
    assert profile.total(where=lambda s: s.truncated) <= 1


@pytest.mark.sanitized
def test_a_burst_of_threads_is_all_counted(lives, tmp_path):
    profile, sampled, accounted = record_timed(tmp_path, lives, "burst")
    assert sampled == pytest.approx(accounted, rel=0.05)
    assert not any(sample.truncated for sample in samples_in(profile, "in_thread"))


def test_very_many_distinct_stacks_are_all_counted(shares, tmp_path):
    profile, sampled, accounted = record_timed(tmp_path, shares, "random", 3000, frequency=1000)
    assert len(profile.samples) > 1000
    assert sampled == pytest.approx(accounted, rel=0.05)
