"""What the store keeps, whatever the disk, the clock and other users do."""

import os
import random
import shutil
import time
from collections import Counter
from pathlib import Path

import pytest

from support.daemon import Daemon
from support.disk import fill, free_space, small_disk
from support.made_up import store_profile
from support.pprof import decode_profile, read_profile
from support.profd import profd
from support.receiver import Receiver

# Written by the commit that docs/store.md names for each format. They must never change.
STORES = Path(__file__).parents[1] / "stores"
CPU_SAMPLES = 79  # as that commit reports them
PAGE = 4096
OTHER_USER = 4321


def names(daemon):
    return {path.name for path in daemon.files()}


@pytest.fixture
def disk(host, tmp_path):
    return small_disk(host, tmp_path)


@pytest.mark.parametrize("leave", [2**20, 0])
def test_a_small_history_outlasts_a_disk_that_another_program_fills(start, host, disk, leave):
    with Receiver() as down:
        daemon = start(dir=disk, min_free="6M", interval="100ms")
        daemon.wait_for_intervals(3)
        assert daemon.reload(upload=down.url, protocol="http")
        daemon.wait_for_intervals(3)
        daemon.stop()
        before = names(daemon)
        fill(host, disk, leave)
        daemon = start(**daemon.settings)
        daemon.wait_for_log("less room than min-free")
        daemon.wait_for(lambda: daemon.metrics()["backlog_files"] > len(before))
    assert before <= names(daemon)


def test_profd_does_not_fill_a_small_disk_itself(start, host, disk):
    fill(host, disk, 12 * PAGE)
    daemon = start(dir=disk, min_free="256M", interval="100ms")
    daemon.wait_for_intervals(15)
    daemon.stop()
    assert free_space(host, disk) >= 6 * PAGE
    assert "No space" not in daemon.log and "_1-1_" not in daemon.files()[0].name


def test_min_free_takes_what_it_can_win_and_the_backlog_last(start, host, disk):
    with Receiver() as down:
        settings = {"dir": disk, "min_free": "1M", "upload": down.url, "protocol": "http"}
        daemon = start(interval="100ms", **settings)
        daemon.wait_for_intervals(3)
        daemon.stop()
        backlog = daemon.files()
        kind, moment, *_ = backlog[-1].name.split("_")
        for serial in range(1000, 1500):
            name = f"{kind}_{moment}_1ms_{serial}-{serial}_raw.pb.gz"
            host.path(disk / "v1" / name).write_bytes(bytes(PAGE))
        fill(host, disk, 2**20 - 100 * PAGE)
        daemon = start(interval="1h", **settings)
        daemon.wait_for_log("less room than min-free")
        assert free_space(host, disk) == 2**20
        kept = daemon.files()
    assert kept[: len(backlog)] == backlog
    assert "_1100-1100_" in kept[len(backlog)].name


class Clock:
    """The real time of the daemons that get `env`."""

    def __init__(self, folder):
        self.file = folder / "clock"
        self.set("+0")
        (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
        self.env = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def set(self, offset):
        self.file.with_suffix(".new").write_text(offset)
        self.file.with_suffix(".new").replace(self.file)


@pytest.mark.parametrize("restarts", [False, True], ids=["running", "across a restart"])
def test_a_clock_that_is_8_days_ahead_for_a_while_erases_nothing(
    start, host, load, tmp_path, restarts
):
    clock = Clock(tmp_path)
    host.spawn(load)
    daemon = start(env=clock.env, interval="100ms")
    daemon.wait_for_intervals(3)
    before = names(daemon)
    if restarts:
        daemon.stop()
    clock.set("+8d")
    if restarts:
        daemon = start(env=clock.env, interval="100ms")
    daemon.wait_for_intervals(3)
    clock.set("+0")
    daemon.wait_for_intervals(3)
    daemon.stop()
    assert before <= names(daemon)
    said = "the last stored profile is dated" if restarts else "the clock has jumped"
    assert said in daemon.log

    profiles = daemon.profiles()
    present = [profile for profile in profiles if profile.time < profiles[0].time + 3600e9]
    assert len(present) < len(profiles)
    for since, expected in [(["--since", "10m"], present), ([], profiles)]:
        assert reported(daemon.settings["dir"], "samples", *since).total() == total(expected)


def total(profiles):
    return sum(profile.total() for profile in profiles)


def reported(store, type, *flags):
    """Values by stack."""
    flags = "--dir", store, "--format", "folded", "--type", type, *flags
    lines = (line.rsplit(" ", 1) for line in profd("report", *flags).stdout.splitlines())
    return Counter({stack: int(value) for stack, value in lines})


@pytest.mark.sanitized
def test_a_store_of_format_1_opens_whole_and_its_backlog_is_delivered(host, tmp_path):
    store = shutil.copytree(STORES / "format-1", tmp_path / "store")
    for folder in (store, store / "v1", store / "v1/waiting"):
        folder.chmod(0o750)
    backlog = [path.read_bytes() for path in (store / "v1/waiting").iterdir()]
    files = {path.name: path.read_bytes() for path in store.rglob("*.pb.gz")}
    waits = [decode_profile(data) for name, data in files.items() if name.startswith("off-cpu")]

    def check_reports():
        until = "--until", "2026-12-29T14:17:15Z"
        assert reported(store, "samples", *until).total() == CPU_SAMPLES
        assert reported(store, "waits", "--off-cpu", *until).total() == total(waits) > 0

    check_reports()
    with Receiver().start() as receiver:
        daemon = Daemon(host, tmp_path, upload=receiver.url, protocol="http")
        daemon.wait_for(lambda: set(backlog) <= {request.body for request in receiver.requests})
        daemon.stop()
    assert sum(request.body in backlog for request in receiver.requests) == len(backlog) == 4
    assert all((store / "v1" / name).read_bytes() == data for name, data in files.items())
    check_reports()


def by_service(store, until):
    totals = Counter()
    for stack, count in reported(
        store, "samples", "--by", "service_name", "--until", until
    ).items():
        totals[stack.partition(";")[0]] += count
    return totals


@pytest.mark.sanitized
def test_a_full_store_gives_up_rare_stacks_instead_of_profiles_and_reports_say_so(start, tmp_path):
    store, rng = tmp_path / "store", random.Random(1)
    first = int(time.time()) // 60 * 60 - 600
    paths = []
    for second in range(first, first + 120, 10):
        samples = [(["main", "serve", "hot"], 5000, {"service_name": "shop", "pid": 7})]
        for index in range(400):
            stack = ["main", "serve", *(f"f{rng.randrange(100)}" for _ in range(30))]
            samples.append((stack, 1, {"service_name": ("shop", "mail")[index % 2], "pid": 7}))
        paths.append(store_profile(store, second, samples))
    until = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(first + 120))
    before = by_service(store, until)
    size = sum(max(path.stat().st_size, 512 * path.stat().st_blocks) for path in paths)

    daemon = start(max_size=f"{size * 4 // 5 // 1024}K", interval="1h")
    daemon.wait_for_log("its oldest profiles keep less detail")
    metrics = daemon.metrics()
    assert (metrics["store_folded_total"], metrics["store_expired_total"]) == (1, 0)
    daemon.stop()
    assert by_service(store, until) == before
    assert daemon.files()[1:7] == [daemon.host.path(path) for path in paths[6:]]

    folded = read_profile(daemon.files()[0])
    assert folded.total(where=lambda sample: sample.names == ["hot", "serve", "main"]) == 6 * 5000
    assert folded.total(where=lambda sample: sample.names[0] == "[other]") > 1000
    assert folded.total(where=lambda sample: "serve" in sample.names) > 0.99 * folded.total()
    note = "rare stacks end in [other]"
    assert note in profd("report", "--dir", store).stdout
    assert note in profd("report", "--dir", store, "--format", "folded").stderr
    assert note not in profd("report", *paths[6:]).stdout


def made_by_another(path, mode):
    path.mkdir(parents=True)
    os.chown(path, OTHER_USER, OTHER_USER)
    path.chmod(mode)


def with_group_of_another(path, mode):
    made_by_another(path, mode)
    os.chown(path, 0, OTHER_USER)
    path.chmod(mode)


def link_of_another(path):
    path.with_name("safe").mkdir(0o700)
    path.symlink_to("safe")
    os.lchown(path, OTHER_USER, OTHER_USER)


def link_to_another(path):
    made_by_another(path.with_name("theirs"), 0o2775)
    path.symlink_to("theirs")


@pytest.fixture
def shared(tmp_path):
    """A folder like /var/tmp."""
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o1777)
    return tmp_path / "shared"


@pytest.mark.parametrize(
    ("below", "prepare", "words"),
    [
        ("", lambda path: made_by_another(path, 0o2775), "belongs to user 4321"),
        ("deeper", lambda path: made_by_another(path, 0o2755), "belongs to user 4321"),
        ("", lambda path: made_by_another(path / "v1", 0o700), "v1 belongs to user"),
        ("", lambda path: made_by_another(path / "v1/waiting", 0o700), "waiting belongs to user"),
        ("", lambda path: with_group_of_another(path, 0o2775), "changed by group 4321"),
        ("", lambda path: with_group_of_another(path, 0o777), "changed by any user"),
        ("", link_of_another, "belongs to user 4321"),
        ("", link_to_another, "theirs belongs to user 4321"),
    ],
)
def test_a_folder_that_another_user_could_read_through_is_refused(
    host, shared, below, prepare, words
):
    prepare(shared / "profiles")
    flags = "--config", "/dev/null", "--dir", shared / "profiles" / below
    result = profd("run", *flags, status=1, prefix=[*host.prefix, "timeout", "5"])
    assert "another user could read the profiles" in result.stderr and words in result.stderr
    assert not list(shared.rglob("lock"))


def test_a_folder_that_root_or_the_caller_of_sudo_has_made_is_taken(start, shared):
    made_by_another(shared / "home", 0o775)
    with_group_of_another(shared / "for-readers", 0o2750)
    (shared / "link").symlink_to("for-readers")
    sudo = {"SUDO_UID": str(OTHER_USER), "SUDO_GID": str(OTHER_USER)}
    for name, env in [("new", {}), ("link", {}), ("home/profiles", sudo)]:
        daemon = start(dir=shared / name, env=env)
        daemon.stop()
        assert daemon.files()
