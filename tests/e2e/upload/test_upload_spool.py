"""The daemon and a backend in trouble."""

import os
import shutil
import threading
import time

import pytest
import upload_profiles as made

from support.daemon import Daemon, Host
from support.disk import fill, small_disk
from support.procfs import of_each_thread
from support.profd import profd
from support.receiver import HANG, Answer, Receiver

BACKLOG = 4
WHOLE_BACKLOG = range(BACKLOG)


@pytest.fixture
def host():
    with Host() as namespaces:
        yield namespaces


@pytest.fixture
def backlog(tmp_path):
    """Files that an earlier daemon left waiting. Each has one service, named after its place."""
    folder = tmp_path / "store/v1/waiting"
    folder.mkdir(parents=True)
    start = time.strftime("%Y%m%dT%H%M%S", time.gmtime(time.time() - 20))
    return [
        made.write_profile(
            folder / f"cpu_{start}.00{n}Z_1ms_{n + 1}-{n + 1}_raw.pb.gz",
            [(made.process(f"old-{n}", 1), ["main"], 1)],
        )
        for n in range(BACKLOG)
    ]


@pytest.fixture
def disk(host, tmp_path):
    return small_disk(host, tmp_path)


@pytest.fixture
def start(host, tmp_path):
    return lambda server, **settings: Daemon(host, tmp_path, upload=server.url, **settings)


def old_in(*requests):
    names = (series.labels["service_name"] for request in requests for series in request.series)
    return [int(name.removeprefix("old-")) for name in names if name.startswith("old-")]


def count(daemon, result):
    return daemon.metrics()[f'uploads_total{{result="{result}"}}']


def wait_for_backlog(daemon, receiver, expected=WHOLE_BACKLOG):
    daemon.wait_for(lambda: sorted(old_in(*receiver.accepted)) == list(expected))


def waiting(daemon):
    return [path for path in daemon.files() if path.parent.name == "waiting"]


@pytest.mark.sanitized
def test_an_outage_is_said_once_and_all_arrives_after_it(start, host, backlog):
    with Receiver() as receiver:
        daemon = start(receiver)
        host.run(*made.BUSY_COMMAND)
        daemon.wait_for(lambda: count(daemon, "failed") >= 2 and len(waiting(daemon)) > BACKLOG)
        receiver.start()
        wait_for_backlog(daemon, receiver)
        daemon.stop()
    assert not waiting(daemon)
    stored = sum(profile.total() for profile in daemon.profiles())
    assert sum(series.profile.total() for series in receiver.series) == stored > BACKLOG
    assert daemon.log.count("cannot upload") == daemon.log.count("works again") == 1


def test_retry_after_holds_all_uploads_back(start, receiver, backlog):
    receiver.script = [Answer(503, headers={"Retry-After": "2"})]
    daemon = start(receiver)
    wait_for_backlog(daemon, receiver)
    assert receiver.requests[1].time - receiver.requests[0].time >= 2


def refused(daemon):
    return sorted(path.name for path in (daemon.settings["dir"] / "v1/refused").glob("*"))


@pytest.mark.sanitized
def test_what_is_refused_while_others_are_taken_is_kept_for_a_person(start, receiver, backlog):
    verdicts = {0: Answer(400, b"too old"), 1: Answer(413)}
    receiver.decide = lambda request: verdicts.get(sum(old_in(request)[:1] or [-1]))
    backlog[2].write_bytes(backlog[2].read_bytes()[:-9])
    daemon = start(receiver)
    daemon.host.spawn("sha1sum", "/dev/zero")
    wait_for_backlog(daemon, receiver, [3])
    daemon.wait_for(lambda: count(daemon, "refused") == daemon.metrics()["refused_files"] == 3)
    assert set(old_in(*receiver.requests)) == {0, 1, 3}
    assert "too old" in daemon.log and "--refused" in daemon.log
    assert all((path.parent.parent / path.name).exists() for path in backlog)
    assert refused(daemon) == [path.name for path in backlog[:3]]

    del verdicts[0]
    store = daemon.settings["dir"]
    flags = "upload", "--dir", store, "--refused", "--upload", receiver.url
    assert "1 sent to" in profd(*flags, status=1).stderr
    verdicts.clear()
    (store / "v1/refused" / backlog[2].name).unlink()
    profd("upload", "--refused", "--config", daemon.config)
    assert "no refused profiles" in profd(*flags).stderr
    wait_for_backlog(daemon, receiver, [0, 1, 3])
    daemon.wait_for(lambda: daemon.metrics()["refused_files"] == 0)
    daemon.stop()


@pytest.mark.parametrize(
    ("protocol", "status"), [("pyroscope", 400), ("parca", 413), ("http", 422), ("otlp", 400)]
)
def test_a_backend_that_refuses_everything_for_a_while_loses_nothing(
    start, host, receiver, protocol, status
):
    receiver.decide = lambda request: Answer(status)
    daemon = start(receiver, protocol=protocol, interval="100ms")
    busy = host.spawn("timeout", 1, "sha1sum", "/dev/zero")
    daemon.wait_for(lambda: len(receiver.requests) >= 3 and busy.poll())
    receiver.decide = lambda request: None
    daemon.wait_for(lambda: not daemon.metrics()["backlog_files"])
    daemon.stop()
    assert arrived(receiver) == sum(profile.total() for profile in daemon.profiles()) > 0
    assert not refused(daemon)


def arrived(receiver):
    return sum(series.profile.total() for series in receiver.series)


def test_an_otlp_receivers_500_is_tried_a_few_times_and_then_kept(start, receiver, backlog):
    def is_first(request):
        return request.series[0].labels["service.name"] == "old-0"

    receiver.decide = lambda request: Answer(500) if is_first(request) else None
    daemon = start(receiver, protocol="otlp", interval="100ms")
    daemon.wait_for(lambda: refused(daemon))
    daemon.stop()
    assert refused(daemon) == [backlog[0].name]
    assert sum(map(is_first, receiver.requests)) == 5
    assert "service.profilesSupport" in daemon.log


@pytest.fixture
def large(backlog):
    """The backlog is one profile of three requests."""
    for path in backlog[1:]:
        path.unlink()
    samples = made.long_names(services=20)
    made.write_profile(backlog[0], samples)
    return made.sent_stacks(samples)


def has_large(request):
    return any(series.labels["service_name"].startswith("service-") for series in request.series)


def large_in(receiver):
    requests = filter(has_large, receiver.accepted)
    return made.received_stacks([series for request in requests for series in request.series])


@pytest.mark.parametrize("new_dir", [False, True], ids=["restart", "new dir"])
def test_what_was_taken_of_a_profile_is_not_sent_again(start, receiver, large, tmp_path, new_dir):
    receiver.decide = lambda request: Answer(503) if large_in(receiver) else None
    daemon = start(receiver, interval="1s")
    daemon.wait_for(lambda: count(daemon, "failed"))
    if new_dir:
        assert daemon.reload(dir=tmp_path / "new")
        daemon.wait_for(lambda: not list((tmp_path / "store/v1/waiting").iterdir()))
    daemon.kill()
    receiver.decide = lambda request: None
    daemon = start(receiver, dir=daemon.settings["dir"])
    daemon.wait_for(lambda: large_in(receiver).total() >= large.total())
    daemon.stop()
    assert large_in(receiver) == large
    assert not list(tmp_path.glob("*/v1/partial/*"))


def test_a_crash_between_two_requests_repeats_neither(start, receiver, large):
    receiver.script = [None, None, HANG]
    daemon = start(receiver, interval="1s")
    daemon.wait_for(lambda: len(receiver.requests) >= 3)
    daemon.kill()
    daemon = start(receiver)
    daemon.wait_for(lambda: large_in(receiver).total() >= large.total())
    daemon.stop()
    assert large_in(receiver) == large


def test_one_bad_file_does_not_hold_back_the_other_refused_ones(receiver, backlog):
    store = backlog[0].parents[2]
    backlog[0].parent.rename(store / "v1/refused")
    receiver.script = [Answer(500)]
    flags = "--dir", store, "--refused", "--upload", receiver.url, "--protocol", "otlp"
    assert "3 sent to" in profd("upload", *flags, status=1).stderr


def test_a_copy_of_the_store_as_the_new_dir_doubles_nothing(start, receiver, backlog, tmp_path):
    (tmp_path / "store/v1/refused").mkdir()
    shutil.copytree(tmp_path / "store", tmp_path / "new")
    shutil.copy(backlog[0], tmp_path / "store/v1/refused")
    receiver.decide = lambda request: None if old_in(request) == [3] else Answer(503)
    daemon = start(receiver)
    daemon.wait_for(lambda: not backlog[3].exists())
    assert daemon.reload(dir=tmp_path / "new")
    receiver.decide = lambda request: None
    daemon.wait_for(lambda: refused(daemon) and not daemon.metrics()["backlog_files"])
    daemon.stop()
    assert sorted(old_in(*receiver.accepted)) == list(WHOLE_BACKLOG)
    shutil.rmtree(tmp_path / "new/v1/refused")
    stored = (sample.labels["service_name"] for sample in daemon.samples("main"))
    assert sum(name.startswith("old-") for name in stored) == BACKLOG


def test_only_the_refused_part_of_a_profile_is_kept(start, host, receiver, large):
    def is_bad(request):
        return any(series.labels["service_name"] == "service-7" for series in request.series)

    receiver.decide = lambda request: Answer(400) if is_bad(request) else None
    daemon = start(receiver)
    host.spawn("sha1sum", "/dev/zero")
    daemon.wait_for(lambda: refused(daemon))
    daemon.stop()
    assert 0 < large_in(receiver).total() < large.total()
    receiver.decide = lambda request: None
    profd("upload", "--dir", daemon.settings["dir"], "--refused", "--upload", receiver.url)
    assert large_in(receiver) == large


@pytest.mark.sanitized
@pytest.mark.parametrize("change", ["nothing", "header", "dir"])
def test_a_reload_lets_the_request_under_way_finish(start, receiver, backlog, tmp_path, change):
    is_held, may_go = threading.Event(), threading.Event()

    def hold(request):
        is_held.set()
        may_go.wait(20)

    receiver.decide = hold
    daemon = start(receiver)
    daemon.wait_for(is_held.is_set)
    changes = {"header": {"header": "X-Team: a"}, "dir": {"dir": tmp_path / "new"}}
    assert daemon.reload(**changes.get(change, {}))
    daemon.wait_for_intervals(2)
    may_go.set()
    daemon.wait_for(lambda: set(old_in(*receiver.accepted)) == set(WHOLE_BACKLOG))
    daemon.stop()
    assert sorted(old_in(*receiver.accepted)) == list(WHOLE_BACKLOG)


@pytest.mark.sanitized
def test_the_backlog_follows_dir_to_another_disk_and_back(start, backlog, disk, tmp_path):
    with Receiver() as receiver:
        daemon = start(receiver)
        for directory in (disk, tmp_path / "store", disk):
            assert daemon.reload(dir=directory)
        daemon.stop()
        shutil.rmtree(tmp_path / "store")
        daemon = start(receiver.start(), dir=disk)
        wait_for_backlog(daemon, receiver)


def test_what_is_refused_on_a_full_disk_does_not_look_delivered(
    start, host, receiver, backlog, disk
):
    host.run("cp", "-r", backlog[0].parents[1], disk)
    fill(host, disk)
    receiver.decide = lambda request: Answer(400) if old_in(request) else None
    host.spawn("sha1sum", "/dev/zero")
    daemon = start(receiver, dir=disk)
    daemon.wait_for(lambda: daemon.metrics()["refused_files"] == BACKLOG)
    daemon.kill()
    receiver.decide = lambda request: None
    wait_for_backlog(start(receiver, dir=disk), receiver)


@pytest.mark.sanitized
def test_uploads_go_on_while_the_disk_is_full(start, host, receiver, disk):
    daemon = start(receiver, dir=disk)
    fill(host, disk)
    daemon.wait_for_log("No space left")
    host.run(*made.BUSY_COMMAND)
    daemon.wait_for(lambda: any("python" in s.labels["service_name"] for s in receiver.series))
    assert daemon.metrics()["store_unwritten_files"] > 0

    host.run("rm", disk / "filler")
    daemon.wait_for_log("storing profiles again")
    assert daemon.metrics()["store_lost_total"] == 0
    daemon.stop()
    assert arrived(receiver) == sum(profile.total() for profile in daemon.profiles())


def test_a_profile_that_always_fails_waits_alone(start, receiver, backlog):
    receiver.decide = lambda request: Answer(500) if old_in(request) == [0] else None
    daemon = start(receiver)
    wait_for_backlog(daemon, receiver, range(1, BACKLOG))
    assert backlog[0].exists()


@pytest.mark.parametrize(
    "answer",
    [
        Answer(401),
        Answer(400, b"Client sent an HTTP request to an HTTPS server."),
        Answer(400, b"<h1>Bad Request</h1>", {"Content-Type": "text/html"}),
    ],
)
def test_wrong_settings_keep_the_backlog(start, receiver, backlog, tmp_path, answer):
    token = tmp_path / "upload-token"
    token.write_text("stale-secret")
    receiver.decide = lambda r: None if r.headers["Authorization"] == "Bearer new" else answer
    daemon = start(receiver, token_file=token)
    daemon.wait_for(lambda: count(daemon, "denied"))
    token.write_text("new")  # noticed without a reload
    wait_for_backlog(daemon, receiver)
    assert count(daemon, "refused") == 0
    assert "secret" not in daemon.log


def test_the_last_interval_goes_out_before_the_end(start, receiver, host):
    daemon = start(receiver, interval="1h")
    host.run(*made.BUSY_COMMAND)
    daemon.stop()
    (profile,) = daemon.profiles()
    assert sum(series.profile.total() for series in receiver.series) == profile.total() > 0
    assert not waiting(daemon)


def test_a_reload_does_not_wait_for_a_name_lookup_that_hangs(host, tmp_path, backlog):
    hosts = tmp_path / "hosts"
    os.mkfifo(hosts)
    host.run("mount", "--bind", hosts, "/etc/hosts")
    settings = {"upload": "http://backend.invalid", "listen": "off"}
    daemon = Daemon(host, tmp_path, prefix=["unshare", "--net"], **settings)
    daemon.wait_for(lambda: waits_for_a_writer(daemon.pid))
    assert daemon.reload(upload="")
    daemon.stop()


def waits_for_a_writer(pid):
    return {"wait_for_partner", "fifo_open"} & set(of_each_thread(pid, "wchan"))


@pytest.mark.slow
def test_a_server_that_never_answers_is_given_up_on_and_asked_again(start, receiver, backlog):
    receiver.script = [HANG]
    daemon = start(receiver)
    wait_for_backlog(daemon, receiver)
    assert count(daemon, "failed") == 1
    assert daemon.metrics()["store_written_total"] > 100
