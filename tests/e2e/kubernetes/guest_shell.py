"""A guest that stays up and runs commands, which reach it through the shared directory."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support.guest import run_in_guest
from support.profd import wait_until

# It waits with a built-in command, since starting `sleep` is dear in an emulator.
SERVER = """
mkfifo /run/silent
exec 9<>/run/silent
for ((number = 0; ; number++)); do
    job=commands/$number
    until [[ -e $job.sh || -e commands/stop ]]; do read -rt 0.1 -u 9 || true; done
    [[ -e $job.sh ]] || break
    { bash -e -o pipefail $job.sh >$job.out 2>$job.err && s=0 || s=$?; echo $s >$job.status; } &
done
"""


class GuestShell:
    def __init__(self, directory, guest):
        self.directory, self.guest = directory, guest

    def run(self, script, *, status=0, timeout=900):
        """Runs it with `bash -e` in the shared directory. Checks the status unless that is None."""
        commands = self.directory / "commands"
        job = commands / str(len(list(commands.glob("*.sh"))))
        job.write_text(script)
        job.rename(job.with_suffix(".sh"))

        def read(suffix):
            path = job.with_suffix(suffix)
            return path.read_text(errors="replace") if path.exists() else ""

        with contextlib.suppress(AssertionError):
            wait_until(lambda: read(".status") or self.guest.done(), timeout)
        if self.guest.done():
            self.guest.result()
        report = f"\n{script}\n{read('.out')}{read('.err')}"
        assert read(".status"), f"it took over {timeout} s:{report}"
        ended = int(read(".status"))
        assert status in (None, ended), f"exit status {ended}:{report}"
        return subprocess.CompletedProcess(script, ended, read(".out"), read(".err"))


@contextlib.contextmanager
def guest_shell(directory, **options):
    """The options are those of run_in_guest()."""
    commands = directory / "commands"
    commands.mkdir()
    with ThreadPoolExecutor() as pool:
        shell = GuestShell(directory, pool.submit(run_in_guest, SERVER, directory, **options))
        try:
            shell.run("true", timeout=float("inf"))  # another guest may have to end first
            yield shell
        finally:
            (commands / "stop").touch()
        shell.guest.result()
