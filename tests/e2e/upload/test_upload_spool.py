"""The daemon and a backend in trouble."""

import os
import time

import pytest
import upload_profiles as made

from support.daemon import Daemon, Host
from support.procfs import of_each_thread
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


@pytest.mark.sanitized
def test_refused_and_damaged_profiles_are_counted_and_block_no_other(start, receiver, backlog):
    verdicts = {0: Answer(400, b"too old"), 1: Answer(413)}
    receiver.decide = lambda request: verdicts.get(sum(old_in(request)[:1] or [-1]))
    backlog[2].write_bytes(backlog[2].read_bytes()[:-9])
    daemon = start(receiver)
    wait_for_backlog(daemon, receiver, [3])
    daemon.wait_for(lambda: count(daemon, "refused") == 3)
    daemon.stop()
    assert sorted(old_in(*receiver.requests)) == [0, 1, 3]
    assert "too old" in daemon.log
    assert all((path.parent.parent / path.name).exists() for path in backlog)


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
