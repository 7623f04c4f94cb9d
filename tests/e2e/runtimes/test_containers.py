"""The daemon names the frames of runtimes in containers, whose files it does not have itself."""

import shlex
import shutil
from pathlib import Path

import pytest
import test_dotnet
from known_chains import CHAINS

from support.daemon import Daemon, Host
from support.dotnet import SOURCE, Dotnet
from support.java import DEBIAN_VERSION, java_home
from support.known_calls import assert_calls_are_known
from support.profd import OWN_PID_NAMESPACE
from support.recording import samples_in

pytestmark = [pytest.mark.slow, pytest.mark.own_daemon]

# It outlasts the daemon's first reads of a process.
SECONDS = 4


def profile_of_container(directory, command, own_files):
    covers = (f"mount --bind /dev/null {shlex.quote(str(path))} && " for path in own_files)
    without_files = ["unshare", "--mount", "sh", "-c", f'{"".join(covers)}exec "$@"', "-"]
    with Host() as host:
        daemon = Daemon(host, directory, prefix=without_files, interval="1m")
        host.run(*OWN_PID_NAMESPACE, *command)
        daemon.stop()
        profile = max(daemon.profiles(), key=lambda profile: profile.total())
    assert profile.share(lambda sample: not sample.truncated) >= 0.95
    return profile


@pytest.mark.parametrize("name", CHAINS)
def test_an_interpreter_has_its_known_chain(name, tmp_path):
    program = shutil.which(name)
    files = [program, *Path("/usr/lib").glob(f"*/lib{name}*.so.*")]
    CHAINS[name].check(
        profile_of_container(tmp_path, CHAINS[name].command(program, SECONDS), files)
    )


def test_java_has_its_known_calls(program_flags, tmp_path):
    home = java_home(DEBIAN_VERSION)
    command = [home / "bin/java", *program_flags, "demo.KnownCalls", SECONDS * 1000, "chain"]
    profile = profile_of_container(tmp_path, command, [home / "lib/server/libjvm.so"])
    samples_in(profile, "demo.KnownCalls.chain", at_least=100)
    assert_calls_are_known(profile)


def test_dotnet_has_its_known_chain(tmp_path):
    dotnet = Dotnet(10)
    program = dotnet.build(SOURCE, tmp_path)
    files = [program, program.with_suffix(".pdb"), dotnet.framework / "libcoreclr.so"]
    profile = profile_of_container(tmp_path, dotnet.command(program, SECONDS, "Calls"), files)
    test_dotnet.check_lines(test_dotnet.check_calls(profile))
