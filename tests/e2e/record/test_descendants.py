"""`-p` covers the descendants that a process already has, as a server's master does."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from glob import glob
from pathlib import Path

import pytest

from support.pprof import decode_profile
from support.procfs import family
from support.profd import profd, wait_until
from support.receiver import free_port
from support.recording import cpu_ticks, record, recording, samples_in


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("record/family.c")


@contextmanager
def running(*command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process


@pytest.fixture
def members(program):
    """The PIDs of an idle master, and of its busy child and grandchild."""
    with running(program) as master:
        wait_until(lambda: len(family(master.pid)) == 3)
        yield family(master.pid)


def pids_in(samples):
    return {sample.labels["pid"] for sample in samples}


@pytest.mark.sanitized
@pytest.mark.parametrize("mode", ["cpu", "off-cpu", "probe"])
def test_running_descendants_are_covered_and_strangers_are_not(program, members, tmp_path, mode):
    flags = {"cpu": [], "off-cpu": ["--off-cpu"], "probe": ["--probe", f"{program}:serve"]}[mode]
    with running(program):
        profile = record(tmp_path, flags=["-p", members[0], "-d", "500ms", *flags])
    assert pids_in(samples_in(profile, "work")) == set(members[1:])
    assert pids_in(profile.samples) <= set(members)
    assert not any(sample.truncated for sample in samples_in(profile, "work"))


def test_top_covers_running_descendants(members):
    flags = ["-p", members[0], "-F", 999, "-n", 1, "--interval", "400ms"]
    assert "work" in profd("top", *flags).stdout
    assert "work" not in profd("top", *flags, "--no-children").stdout


def test_no_children_covers_the_listed_processes_alone(members, named, tmp_path):
    profile = record(tmp_path, flags=["-p", members[1], "--no-children", "-d", "300ms"])
    assert pids_in(profile.samples) == {members[1]}
    script = f"{named('other')} 50; exec {named('first')} 100"
    profile = record(tmp_path, "sh", "-c", script, flags=["--no-children"])
    assert samples_in(profile, "first") and len(pids_in(profile.samples)) == 1
    assert "needs -p" in profd("record", "--cgroup", tmp_path, "--no-children", status=2).stderr


def test_no_process_that_is_forked_during_the_start_is_missed(program, tmp_path):
    path = tmp_path / "calls.pb.gz"
    with (
        running(program, "3") as master,
        recording(path, "-p", master.pid, "--probe", f"{program}:serve"),
    ):
        calls = len(master.communicate()[0])
    assert decode_profile(path.read_bytes()).total() == calls > 3


def test_profd_leaves_itself_out_of_its_ancestors_profile(tmp_path):
    prefix = ["sh", "-c", 'sleep 60 >&- 2>&- & "$@" -p $$; kill $!', "sh"]
    profile = record(tmp_path, flags=["--off-cpu", "-d", "300ms"], prefix=prefix)
    assert {sample.labels["comm"] for sample in profile.samples} == {"sh", "sleep"}


def check_workers_are_covered(master, directory):
    workers = family(master.pid)[1:]
    with recording(directory / "server.pb.gz", "-p", master.pid, "-F", 499):
        before = sum(map(cpu_ticks, workers))
        wait_until(lambda: sum(map(cpu_ticks, workers)) > before + 200)
        seconds = (sum(map(cpu_ticks, workers)) - before) / os.sysconf("SC_CLK_TCK")
    profile = decode_profile((directory / "server.pb.gz").read_bytes())
    assert profile.total("cpu") / 1e9 == pytest.approx(seconds, rel=0.15)
    assert profile.share(lambda sample: sample.truncated) < 0.01


@contextmanager
def serving(*command, **options):
    """Ends it with SIGTERM, on which a server ends its workers."""
    with subprocess.Popen(list(map(str, command)), **options) as server:
        try:
            yield server
        finally:
            server.terminate()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_the_master_of_nginx_stands_for_its_workers(spawn, tmp_path):
    port = free_port()
    folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    (tmp_path / "nginx.conf").write_text(
        "daemon off; worker_processes 2; pid nginx.pid; events {} http { access_log off;"
        + "".join(f"{name}_temp_path temp;" for name in folders)
        + f"server {{ listen 127.0.0.1:{port}; return 200 hello; }} }}"
    )
    with serving("nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr") as master:
        wait_until(lambda: len(family(master.pid)) == 3)
        url = f"http://127.0.0.1:{port}/[1-99999999]"
        spawn("curl", "--silent", "--noproxy", "*", url, stdout=subprocess.DEVNULL)
        check_workers_are_covered(master, tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(not glob("/usr/lib/postgresql/*/bin/postgres"), reason="no PostgreSQL")
def test_the_postmaster_stands_for_its_open_connections(tmp_path):
    tools = Path(glob("/usr/lib/postgresql/*/bin/postgres")[0]).parent
    with tempfile.TemporaryDirectory() as data:
        shutil.chown(data, "nobody")
        nobody = {"user": "nobody", "cwd": data}
        subprocess.run([tools / "initdb", "--no-sync", "--auth=peer", data], check=True, **nobody)
        with serving(tools / "postgres", "-D", data, "-k", data, "-h", "", **nobody) as master:
            wait_until(lambda: not subprocess.call([tools / "pg_isready", "-h", data], **nobody))
            query = "select sum(i) from generate_series(1, 100000) i"
            command = tools / "pgbench", "-h", data, "-n", "-c", 2, "-T", 600, "-P", 1, "-f", "q"
            Path(data, "q").write_text(query)
            with serving(*command, "postgres", stderr=subprocess.PIPE, **nobody) as clients:
                assert b"progress" in clients.stderr.readline()
                check_workers_are_covered(master, tmp_path)
