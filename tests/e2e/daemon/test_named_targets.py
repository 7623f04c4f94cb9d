"""--name, --unit, --container and --pod. They look at the whole host, as the daemon does."""

import collections
import contextlib
import os
import re
import shutil
import signal
import subprocess

import pytest

from support.pods import ENTER, Node
from support.pprof import read_profile
from support.procfs import children
from support.profd import PROFD, ROOT, profd, wait_until

pytestmark = pytest.mark.sanitized


@pytest.fixture
def node(cgroup, host):
    return Node(host, cgroup)


@pytest.fixture
def program(load, tmp_path):
    """The load under a name."""
    return (
        lambda name: tmp_path / name
        if (tmp_path / name).exists()
        else shutil.copy(load, tmp_path / name)
    )


def start_idle(host, *prefix, program="sleep"):
    process = host.spawn(*prefix, program, "infinity")
    (pid,) = wait_until(lambda: children(process.pid))
    wait_until(lambda: os.path.basename(os.readlink(f"/proc/{pid}/exe")) not in ("nsenter", "dash"))


@contextlib.contextmanager
def recording(host, tmp_path, *flags):
    """Gives a counter, which afterwards has the samples of each program."""
    counts, output = collections.Counter(), tmp_path / "out.pb.gz"
    command = [PROFD, "record", "-F", 499, "--max-cpu", "100%", "-o", output, *flags]
    process = host.spawn(*command, stderr=subprocess.PIPE, text=True)
    with process.stderr as messages:
        seen = []
        while "recording" not in (line := messages.readline()):
            seen.append(line)
            assert line, "".join(seen)
        yield counts
        os.kill(children(process.pid)[0], signal.SIGINT)
        summary = messages.read()
    assert process.wait() == 0 and " 0 lost" in summary, summary
    for sample in read_profile(output).samples:
        counts[os.path.basename(sample.labels.get("exe", sample.labels["comm"]))] += sample.values[
            0
        ]


def test_a_name_covers_processes_that_start_later_and_no_others(host, program, tmp_path):
    start_idle(host, program=shutil.copy("/bin/sleep", tmp_path / "a-long-name-of-a-server-0"))
    with recording(host, tmp_path, "--name", "a-long-name-of-a-server-[0-2]") as counts:
        for name in ("a-long-name-of-a-server-1", "other", "a-long-name-of-a-server-3"):
            host.run(program(name), 0.2)
        # A process that was not wanted becomes one that is.
        spin = 'i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done; exec "$0" 0.2'
        host.run("sh", "-c", spin, program("a-long-name-of-a-server-2"))
    assert {name for name, count in counts.items() if count > 50} == {
        "a-long-name-of-a-server-1",
        "a-long-name-of-a-server-2",
    }
    assert not {"other", "dash", "a-long-name-of-a-server-3"} & set(counts)


def test_titles_that_begin_alike_are_told_apart(host, tmp_path):
    wait = "$0 = shift; $| = 1; print qq(\\n); <STDIN>", "my-company-api-server"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    host.spawn("/usr/bin/perl", "-e", *wait, **pipes).stdout.readline()
    with recording(host, tmp_path, "--name", "my-company-api-server") as counts:
        for role in ("server", "worker"):
            spin = "$0 = shift; 1 until (times)[0] > 0.1", f"my-company-api-{role}"
            host.run(shutil.copy("/usr/bin/perl", tmp_path / role), "-e", *spin)
    assert counts["server"] > 20 and not counts["worker"]


@pytest.mark.parametrize("name", ["web", "web.service", "we?", "shop.slice"])
def test_a_unit_is_followed_into_the_cgroup_of_its_restart(cgroup, host, program, tmp_path, name):
    unit = cgroup / "shop.slice/web.service"
    first = host.spawn("sh", "-c", ENTER, unit, program("first"))
    wait_until(lambda: unit.exists() and (unit / "cgroup.procs").read_text())
    with recording(host, tmp_path, "--unit", name) as counts:
        host.run("sh", "-c", ENTER, cgroup / "system.slice/webb.service", program("other"), 0.1)
        os.kill(children(first.pid)[0], signal.SIGKILL)
        first.wait()
        unit.rmdir()
        host.run("sh", "-c", ENTER, unit, program("second"), 0.1)
    assert counts["first"] and counts["second"] > 25 and not counts["other"]


API = "payments/api-7d9c6b5f84-x2x7q"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--pod", API], {"restarted", "sidecar"}),
        (["--pod", "payments/api"], {"restarted", "sidecar", "replaced"}),
        (["--pod", "payments/api", "--container", "app"], {"restarted", "replaced"}),
        (["--container", "app"], {"restarted", "replaced", "search"}),
        (["--container", "containerd://{id}"], {"restarted"}),
    ],
)
def test_pods_and_containers_are_followed(node, host, program, tmp_path, flags, expected):
    first = node.container(f"{API}/app")
    start_idle(host, *first.prefix)
    later = {
        "restarted": node.container(f"{API}/app", restarts=1),
        "sidecar": node.container(f"{API}/proxy"),
        "replaced": node.container("payments/api-5c8f7d6b49-b4mzr/app"),
        "search": node.container("search/api-7d9c6b5f84-x2x7q/app"),
    }
    with recording(host, tmp_path, *(flag.format(id=first.id[:12]) for flag in flags)) as counts:
        for name, container in later.items():
            host.run(*container.prefix, program(name), 0.06)
    assert set(counts) & set(later) == expected


def test_a_probe_counts_only_the_calls_of_the_named(cgroup, host, load, tmp_path):
    shell = host.spawn("sh", "-c", ENTER, cgroup / "web.service", "sh", stdin=subprocess.PIPE)
    procs = cgroup / "web.service/cgroup.procs"
    wait_until(lambda: procs.exists() and procs.read_text())
    with recording(host, tmp_path, "--unit", "web", "--probe", f"{load}:main") as counts:
        host.run(load, 0.01)
        shell.stdin.write(f"for i in 1 2 3; do {load} 0.01; done; >{tmp_path}/done\n".encode())
        shell.stdin.flush()
        wait_until((tmp_path / "done").exists)
    shell.stdin.close()
    assert counts == {load.name: 3}


def test_top_shows_the_named_alone(host, program):
    for name in ("wanted", "other"):
        start_idle(host, program=program(name))
    shown = profd("top", "--name", "wanted", "--interval", "500ms", "-n", 1, prefix=host.prefix)
    assert "wanted" in shown.stdout and "other" not in shown.stdout


def test_with_no_match_the_near_names_are_listed_and_completion_offers_all(
    cgroup, node, host, tmp_path
):
    start_idle(host, *node.container(f"{API}/app").prefix)
    start_idle(host, *node.container("search/index-0/app").prefix)
    start_idle(host, "sh", "-c", ENTER, cgroup / "nginx.service")
    start_idle(host, program=shutil.copy("/bin/sleep", tmp_path / "$(>hit)\x1b"))

    def miss(*flags):
        message = profd("record", *flags, prefix=host.prefix, status=1, cwd=tmp_path).stderr
        return re.fullmatch(r"profd: no running .* \((.*)\)\n", message)[1]

    assert miss("--pod", "default/index") == "near: search/index, search/index-0"
    assert miss("--pod", "x/y") == f"running: payments/api, {API}, search/index, search/index-0"
    assert miss("--unit", "ngnix") == "near: nginx"
    assert miss("--name", "/bin/sleep") == "near: sleep"
    assert miss("--name", "hit") == "near: $(>hit)\\x1b"
    assert "only one of" in profd("record", "--pod", "a/b", "-a", status=2).stderr

    def complete(*words):
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                    _profd "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
                    printf '%s\\n' "${COMPREPLY[@]}" """
        command = [*host.prefix, f"--wd={tmp_path}", "bash", "-c", script]
        command += [ROOT / "packaging/profd.bash", PROFD, *words]
        return subprocess.check_output(command, text=True).splitlines()

    assert complete("record", "--pod", "s") == ["search/index", "search/index-0"]
    assert complete("top", "--unit", "=", "ng") == ["nginx", "nginx.service"]
    assert complete("record", "--container", "a") == ["app"]
    assert "\\$\\(\\>hit\\)\\\\x1b" in complete("record", "--name", "")
    assert not (tmp_path / "hit").exists()
