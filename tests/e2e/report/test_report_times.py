"""The times of samples: `report --from --to`, and ranges of a store that cut its files."""

import gzip
import itertools
import re
import subprocess
import time
from urllib.parse import quote

import pytest

from support.daemon import BEARER, TOKEN, Daemon, Host
from support.pprof import TIMES_FIELD, decode_profile, go_pprof, read_profile
from support.profd import profd
from support.protobuf import Message, encode
from support.receiver import Receiver

PHASES = ["first_work", "take_nap", "want_lock", "second_work"]


def report(*arguments):
    return decode_profile(profd("report", "-f", "pprof", *arguments, text=False).stdout)


def totals(profile):
    return [profile.total(name) for name, _ in profile.sample_types]


def sums(profiles):
    return [sum(column) for column in zip(*map(totals, profiles), strict=True)]


def has_times(data):
    return TIMES_FIELD in Message(gzip.decompress(data)).fields


@pytest.fixture(scope="module")
def phases(compiled, tmp_path_factory):
    """A recording, and the nanoseconds from its start at which each phase began or ended."""
    path = tmp_path_factory.mktemp("times") / "phases.pb.gz"
    flags = ["--wall", "-F", 999, "--symbols", "names", "-o", path]
    result = profd("record", *flags, "--", compiled("phases.c", "-pthread"), 250)
    start = decode_profile(path.read_bytes()).time
    return path, [int(word) - start for word in result.stdout.split()]


def between(start, end):
    return ["--from", f"{start // 1000}us", "--to", f"{end // 1000}us"]


@pytest.mark.sanitized
def test_each_phase_is_in_its_own_slice(phases):
    path, times = phases
    for phase, (start, end) in zip(PHASES, itertools.pairwise(times), strict=True):
        start, end = start + 10**6, end - 10**6
        part = report(path, *between(start, end))
        assert part.duration == pytest.approx(end - start, abs=1000)
        assert {name for s in part.samples for name in s.names} & set(PHASES) == {phase}
        if "work" not in phase:
            found = part.total("wall", lambda s, phase=phase: phase in s.names)
            assert found == pytest.approx(part.duration, rel=0.05)


def test_slices_add_up_to_what_pprof_reads(phases):
    path, _ = phases
    ranges = [["--to", "0.1s"], ["--from", "100ms", "--to", "333ms"], ["--from", "333ms"]]
    assert sums(report(path, *flags) for flags in ranges) == totals(read_profile(path))


def test_a_slice_goes_with_filters_a_base_and_merging(phases, tmp_path):
    path, times = phases
    nap = between(times[1] + 20 * 10**6, times[1] + 120 * 10**6)
    heading = profd("report", path, *nap, "--focus", "take_nap").stdout.splitlines()[0]
    assert " in 100ms, " in heading
    assert totals(report(path, "--base", path, *nap)) == [0, 0]
    merged = tmp_path / "merged.pb.gz"
    profd("report", path, path, "--focus", "take_nap", "-o", merged)
    assert report(merged, *nap).total("wall") == pytest.approx(200e6, rel=0.02)


def test_a_file_that_another_program_has_rewritten_has_no_times(phases, tmp_path):
    path, _ = phases
    rewritten = tmp_path / "rewritten.pb.gz"
    rewritten.write_bytes(go_pprof("-proto", path))
    assert "no times" in profd("report", rewritten, "--to", "1s", status=1).stderr
    # Google's protobuf libraries keep a field that they do not know.
    fields = Message(gzip.decompress(path.read_bytes())).fields
    fields[2].reverse()
    rewritten.write_bytes(encode(*((n, value) for n in fields for value in fields[n])))
    assert "no times" in profd("report", rewritten, "--to", "1s", status=1).stderr
    assert totals(report(rewritten)) == totals(report(path))


def test_a_range_that_cannot_be_taken_is_refused(phases, tmp_path):
    path, _ = phases
    assert "past its end" in profd("report", path, "--from", "1h", status=1).stderr
    assert "is empty" in profd("report", path, "--from", "2s", "--to", "2s", status=2).stderr
    assert "--since" in profd("report", "--dir", tmp_path, "--from", "2s", status=2).stderr
    memory = tmp_path / "memory.pb.gz"
    profd("record", "--memory", "--symbols", "none", "-o", memory, "--", "true")
    assert "memory was held" in profd("report", memory, "--to", "1s", status=1).stderr


def test_symbolize_keeps_the_times_and_an_upload_does_not(phases, tmp_path):
    path, _ = phases
    profd("symbolize", path, "-o", tmp_path / "named.pb.gz")
    assert has_times((tmp_path / "named.pb.gz").read_bytes())
    with Receiver() as receiver:
        receiver.start()
        profd("upload", "--upload", receiver.url, "--protocol", "http", path)
    (request,) = receiver.requests
    assert not has_times(request.body)
    assert totals(decode_profile(request.body)) == totals(report(path))


def test_a_probes_slices_add_up_to_its_exact_totals(compiled, tmp_path):
    binary, path = compiled("timed_calls.cc", "-g"), tmp_path / "calls.pb.gz"
    result = profd("record", "--probe", f"{binary}:hot", "-o", path, "--", binary, "hot", 60000)
    assert "estimated by stack" in result.stderr
    middle = f"{report(path).duration // 2000}us"
    parts = [report(path, "--to", middle), report(path, "--from", middle)]
    assert sums(parts) == totals(report(path))
    assert sums(parts)[0] == 60000


@pytest.fixture(scope="module")
def daemon(compiled, tmp_path_factory):
    """One that has stored three busy intervals, and the middle one's profile."""
    with Host() as host:
        load = host.spawn(compiled("daemon_load.c"), stdout=subprocess.DEVNULL)
        running = Daemon(host, tmp_path_factory.mktemp("times"), interval="400ms", frequency=999)
        running.wait_for_intervals(3)
        assert load.poll() is None
        assert running.reload(interval="1h", frequency=1)
        yield running, running.profiles()[1]
        running.stop()


def at(nanoseconds):
    seconds, fraction = divmod(nanoseconds, 10**9)
    return time.strftime(f"%Y-%m-%dT%H:%M:%S.{fraction:09}Z", time.gmtime(seconds))


def test_a_query_of_the_store_is_exact_to_the_sample(daemon):
    running, middle = daemon
    store = ["--dir", running.settings["dir"]]
    start, length = middle.time // 10**6, middle.duration // 10**6
    # The first part only grazes the file before, and the last the one after.
    offsets = [-20, length // 3, length // 3 + 1, length * 2 // 3, length + 20]
    cuts = [(start + offset) * 10**6 for offset in offsets]
    parts = [
        report(*store, "--since", at(a), "--until", at(b)) for a, b in itertools.pairwise(cuts)
    ]
    whole = report(*store, "--since", at(cuts[0]), "--until", at(cuts[-1]))
    assert sums(parts) == totals(whole)
    assert whole.total() >= middle.total() > parts[2].total()
    assert whole.duration == pytest.approx(cuts[-1] - cuts[0], abs=2e6)
    assert (parts[2].time, parts[2].duration) == (cuts[2], cuts[3] - cuts[2])
    answer = running.get(f"/api/pprof?since={cuts[2] // 10**6}&until={cuts[3] // 10**6}", BEARER)
    assert totals(decode_profile(answer.body)) == totals(parts[2])


def test_a_stores_threads_are_told_apart_while_it_has_times(daemon):
    running, middle = daemon
    path = running.files()[1]
    (pid,) = {s.labels["pid"] for s in middle.samples if "steady_work" in s.names}
    assert not any("tid" in sample.labels for sample in middle.samples)
    found = report(path, "--where", f"tid={pid}").total()
    assert found == middle.total(where=lambda s: s.labels["pid"] == pid) > 0
    assert f"tid={pid}" in profd("report", "--dir", running.settings["dir"], "--by", "tid").stdout


@pytest.mark.slow
def test_a_drag_on_the_page_ends_inside_an_interval(daemon, browser):
    running, middle = daemon
    browser.open(f"http://me:{quote(TOKEN)}@127.0.0.1:{running.port}/")
    browser.drag(*((middle.time + middle.duration * part) / 1e9 for part in (0.25, 0.75)))
    link = browser.find("#download").get_attribute("href")
    since, until = (int(re.search(rf"{key}=(\d+)", link)[1]) for key in ("since", "until"))
    assert until - since == pytest.approx(middle.duration / 2e6, rel=0.25)
