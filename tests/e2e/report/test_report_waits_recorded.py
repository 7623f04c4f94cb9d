"""The default report names the waits of real programs and who ended them, with no filter."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from report_tables import read_waits

from support.daemon import Daemon, Host
from support.postgres import postgres
from support.profd import profd, wait_until

PROGRAMS = Path(__file__).parents[1] / "programs/contended"
SLOW = pytest.mark.slow


def report_on(pid, directory, mode="--wall", duration="1s"):
    """Gives the report's line on idle time, and its rows. `record` must end with the same."""
    path = directory / "waits.pb.gz"
    summary = profd("record", mode, "--wakers", "-p", pid, "-d", duration, "-o", path).stderr
    text = profd("report", path).stdout
    idle = next((line for line in text.splitlines() if line.startswith("idle")), "")
    assert idle in summary and read_waits(summary)[0] == read_waits(text)[0]
    return idle, read_waits(text)


def start(spawn, *command):
    process = spawn(*command, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    return process.pid


def lock_wait(waits, function):
    return next(w for w in waits if w.state == "sleeping: lock" and function in w.place)


@pytest.mark.parametrize(
    ("compiler", "flags", "mode"),
    [
        ("gcc", [], "--wall"),
        pytest.param("gcc", ["-static"], "--off-cpu", marks=SLOW),
        pytest.param("musl-gcc", [], "--off-cpu", marks=SLOW),
    ],
)
def test_a_lock_and_a_deadlock_stand_out_from_an_idle_pool(
    compiled, spawn, tmp_path, compiler, flags, mode
):
    program = compiled("contended/pool.c", "-fno-optimize-sibling-calls", *flags, compiler=compiler)
    idle, waits = report_on(start(spawn, program), tmp_path, mode)
    assert "next_job" in idle
    assert waits[0] == lock_wait(waits, "transfer") and not waits[0].wakers
    wanting = lock_wait(waits[:4], "want_lock < serve")
    assert "pthread_mutex" in wanting.place and "hold_lock < main" in wanting.wakers[0]


def test_a_wait_that_fills_a_slice_is_not_idle_for_that(compiled, tmp_path):
    path = tmp_path / "out.pb.gz"
    profd("record", "--wall", "-o", path, "--", compiled("contended/pause.c"))
    text = profd("report", path, "--from", "300ms", "--to", "390ms").stdout
    assert re.search(r"^idle, left out: .*next_job", text, re.MULTILINE), text
    assert any("ask" in w.place and w.state.startswith("sleeping") for w in read_waits(text)), text


def test_a_program_that_only_sleeps_is_not_idle(tmp_path):
    result = profd("record", "--wall", "-o", tmp_path / "out", "--", "sleep", "0.3")
    assert "idle" not in result.stderr
    assert "sleeping: timer" in [wait.state for wait in read_waits(result.stderr)]


@SLOW
@pytest.mark.parametrize(
    ("command", "loop", "waiter", "holder"),
    [
        (["/usr/bin/python3", PROGRAMS / "pool.py"], "_worker", "want_lock", "hold_lock"),
        (["java", PROGRAMS / "Pool.java"], "getTask", "Pool.wantLock", "Pool.holdLock"),
    ],
    ids=["python", "java"],
)
def test_a_runtimes_pool_does_not_drown_a_lock(spawn, tmp_path, command, loop, waiter, holder):
    idle, waits = report_on(start(spawn, *command), tmp_path, duration="3s")
    assert loop in idle
    assert holder in lock_wait(waits[:3], waiter).wakers[0]


@SLOW
@pytest.mark.parametrize("mode", ["--wall", "--off-cpu"])
def test_postgresql_names_the_row_lock_and_the_commit_that_frees_it(spawn, tmp_path, mode):
    with postgres() as server, ExitStack() as clients:
        for _ in range(20):
            clients.callback(spawn(*server.command("psql"), stdin=subprocess.PIPE).kill)
        clients.callback(spawn(*server.command("pgbench", "-n", "-c", 8, "-T", 600)).kill)
        sessions = "select count(*) > 28 from pg_stat_activity where client_port is not null"
        wait_until(lambda: server.run("psql", "-Atc", sessions) == "t\n")
        idle, waits = report_on(server.pid, tmp_path, mode, "3s")
    assert "pq_getbyte" in idle
    assert waits[0].state == "sleeping: lock" and waits[0].place.startswith("XactLockTableWait")
    assert "CommitTransaction" in waits[0].wakers[0]


@SLOW
def test_the_daemons_store_leaves_out_pools_and_dormant_processes(compiled, tmp_path):
    with Host() as host:
        host.spawn("sleep", 1000)
        program = compiled("contended/pool.c", "-fno-optimize-sibling-calls")
        host.spawn(program, stdout=subprocess.PIPE).stdout.readline()
        daemon = Daemon(host, tmp_path, off_cpu="true")
        daemon.wait_for_intervals(3)
        daemon.stop()
    # The first interval cannot tell how long a process has slept.
    later = sorted((tmp_path / "store").glob("v1/**/off-cpu_*.pb.gz"))[1:]
    text = profd("report", *later, "--where", "comm=pool", "--where", "comm=sleep").stdout
    assert re.search(r"idle, left out: .*next_job, .* in \w*nanosleep", text), text
    waits = read_waits(text)
    assert waits[0] == lock_wait(waits, "transfer") and lock_wait(waits[:4], "want_lock")
