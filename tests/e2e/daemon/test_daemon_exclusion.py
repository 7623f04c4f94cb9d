"""`exclude-comm` knows a program by its whole name, of which the kernel keeps 15 bytes."""

import shutil
from subprocess import PIPE

import pytest

from support.pprof import decode_profile


@pytest.fixture(scope="module")
def program(compiled):
    return compiled("record/long_named.c", "-static")


def install(program, folder, name):
    """Gives the paths of a copy, a script and a link of that name. The first is very long."""
    binary, script, link = (folder / kind / name for kind in ("deep/" * 80, "script", "link"))
    for path in binary, script, link:
        path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(program, binary)
    script.write_text(f"#!{program} 5\n")
    script.chmod(0o755)
    link.symlink_to(program)
    return binary, script, link


def repeated(*command):
    return "sh", "-c", 'for _ in $(seq 20); do "$@"; done', "sh", *command


@pytest.mark.sanitized
@pytest.mark.parametrize("pattern", ["*-service", "billing-secret-service"])
def test_no_sample_of_it_is_kept_however_it_runs(start, host, program, tmp_path, pattern):
    daemon = start(exclude_comm=pattern, frequency=999, interval="1h")
    binary, script, link = install(program, tmp_path, "billing-secret-service")
    for command in [binary, 0], [binary, 3], [script], [link, 3]:
        host.run(*repeated(*command))
    for how in "thread", "child", "renamed":
        host.run(link, 30, how)
    host.run(binary, 30, "deleted")
    host.run(shutil.copy(program, tmp_path / "control"), 30)
    daemon.stop()
    names = {sample.labels["comm"] for profile in daemon.profiles() for sample in profile.samples}
    assert not names & {"billing-secret-", "worker"}
    assert {sample.labels["comm"] for sample in daemon.samples("named_work")} == {"control"}


@pytest.mark.parametrize("pattern", ["*-service", "billing-secret-service"])
def test_a_program_whose_name_only_starts_the_same_is_kept(start, host, program, tmp_path, pattern):
    daemon = start(exclude_comm=pattern, frequency=999, interval="1h")
    binary, script, link = install(program, tmp_path, "billing-secret-report")
    for command in [binary, 5], [script], [link, 5]:
        host.run(*repeated(*command))
    daemon.stop()
    found = sum(sample.values[1] for sample in daemon.samples("named_work"))
    assert found == pytest.approx(0.3e9, rel=0.2)


@pytest.mark.sanitized
@pytest.mark.parametrize("prefix", [[], ["env", "-i"]], ids=["environment", "none"])
def test_a_title_that_a_process_gives_itself_is_matched_whole(start, host, prefix):
    daemon = start(exclude_comm="*-service", frequency=999, interval="1h")
    for title in "billing-secret-service", "another-long-titled-job":
        host.run(*prefix, "/usr/bin/perl", "-e", "$0 = shift; 1 until (times)[0] > 0.1", title)
    daemon.stop()
    names = {sample.labels["comm"] for profile in daemon.profiles() for sample in profile.samples}
    assert "another-long-ti" in names and "billing-secret-" not in names


def test_the_waits_of_one_that_was_there_before_are_left_out(start, host, tmp_path):
    for name in "billing-secret-service", "another-long-named-script":
        (tmp_path / name).write_text("#!/bin/sh\necho; read -r _\n")
        (tmp_path / name).chmod(0o755)
        host.spawn(tmp_path / name, stdin=PIPE, stdout=PIPE).stdout.readline()
    titled = "$0 = shift; $| = 1; print qq(\\n); <STDIN>", "billing-secret-service"
    host.spawn("/usr/bin/perl", "-e", *titled, stdin=PIPE, stdout=PIPE).stdout.readline()
    daemon = start(exclude_comm="*-service", off_cpu=True)
    daemon.wait_for_intervals(2)
    daemon.stop()
    files = (tmp_path / "store").glob("v1/**/off*.pb.gz")
    names = {s.labels["comm"] for file in files for s in decode_profile(file.read_bytes()).samples}
    assert "another-long-na" in names and "billing-secret-" not in names
