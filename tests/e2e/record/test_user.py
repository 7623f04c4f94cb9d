"""`record --user` hands the command nothing of root's."""

import os
import shutil
import tempfile

import pytest

from support.pprof import read_profile
from support.profd import profd
from support.recording import samples_in


@pytest.fixture
def run(tmp_path):
    """Records with a user database of the test's own."""
    (tmp_path / "passwd").write_text(
        "root:x:0:0::/root:/bin/sh\nshop:x:4242:4243::/srv/shop:/bin/dash\n"
    )
    (tmp_path / "group").write_text("shop:x:4243:\nstaff:x:4250:shop\nadmin:x:4251:root\n")
    script = 'mount --bind passwd /etc/passwd && mount --bind group /etc/group && exec "$@"'

    def record(*arguments, prefix=(), **options):
        prefix = ["unshare", "--mount", "sh", "-c", script, "sh", *prefix]
        return profd("record", *arguments, prefix=prefix, cwd=tmp_path, **options)

    return record


@pytest.mark.sanitized
@pytest.mark.parametrize("user", ["shop", 4242])
def test_the_command_has_the_users_identity_and_variables(run, user):
    script = 'id -u; id -G; echo "$HOME $USER $LOGNAME $SHELL $KEPT$XDG_RUNTIME_DIR"; exit 7'
    environment = {**os.environ, "KEPT": "kept", "XDG_RUNTIME_DIR": "/run/user/0"}
    options = {"status": 7, "env": environment, "prefix": ["setpriv", "--groups=4251"]}
    result = run("--user", user, "--", "sh", "-c", script, **options)
    assert result.stdout == "4242\n4243 4250\n/srv/shop shop shop /bin/dash kept\n"


def test_no_capability_or_descriptor_is_left_to_it(run, stacks):
    # With these bits, a change of user alone would keep every capability.
    prefix = ["setpriv", "--securebits=+no_setuid_fixup"]
    prefix += ["--inh-caps=+sys_ptrace", "--ambient-caps=+sys_ptrace"]
    script = "cat /proc/$$/status; echo Open: $(ls /proc/self/fd)"
    flags = ["--user", "shop", "--probe", f"{stacks}:leaf"]
    output = run(*flags, "--", "sh", "-c", script, prefix=prefix).stdout
    status = {key: rest for key, *rest in map(str.split, output.splitlines())}
    assert status["Uid:"] == ["4242"] * 4 and status["Gid:"] == ["4243"] * 4
    assert [int(status[f"Cap{kind}:"][0], 16) for kind in ("Inh", "Prm", "Eff", "Amb")] == [0] * 4
    assert status["Open:"] == ["0", "1", "2", "3"]  # the last is that of ls


def test_its_stacks_are_whole(run, stacks, tmp_path):
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        run("--user", "shop", "-F", 999, "--", shutil.copy(stacks, directory), "chain", 100)
    samples = samples_in(read_profile(tmp_path / "profd.pb.gz"), "leaf")
    assert not any(sample.truncated for sample in samples)


@pytest.mark.parametrize(
    ("flags", "prefix", "status", "words"),
    [
        (["shpo", "--", "id"], [], 2, "no user 'shpo'"),
        (["", "--", "id"], [], 2, "no user ''"),
        (["shop", "-p", 4194303], [], 2, "--user needs -- COMMAND"),
        (["shop", "--", "./passwd"], [], 1, "check that shop can"),
        (["shop", "--", "id"], ["setpriv", "--bounding-set=-setgid"], 1, "CAP_SETGID"),
    ],
)
def test_the_command_never_runs_as_anyone_else(run, flags, prefix, status, words):
    result = run("--user", *flags, prefix=prefix, status=status)
    assert words in result.stderr and not result.stdout
