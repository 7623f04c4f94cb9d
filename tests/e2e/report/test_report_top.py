"""profd top, on a terminal that pyte emulates."""

import itertools
import os
import pty
import re
import select
import signal
import termios
from pathlib import Path

import pyte
import pytest

from support.profd import OWN_PID_NAMESPACE, PROFD, profd, wait_until

pytestmark = pytest.mark.sanitized

FAST = "--interval", "200ms", "-F", "499"
DOWN, ESCAPE = "\x1b[B", "\x1b"


class Terminal:
    def __init__(self, spawn, *command):
        self.master, self.slave = pty.openpty()
        termios.tcsetwinsize(self.master, (24, 100))
        self.modes = termios.tcgetattr(self.slave)
        self.screen = pyte.Screen(100, 24)
        self.stream = pyte.ByteStream(self.screen)
        self.output = b""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        self.process = spawn(*command, env={**os.environ, "TERM": "xterm"}, **streams)

    def text(self):
        while select.select([self.master], [], [], 0)[0]:
            data = os.read(self.master, 65536)
            self.output += data
            self.stream.feed(data)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def expect(self, pattern, keys=""):
        os.write(self.master, keys.encode())
        try:
            return wait_until(lambda: re.search(pattern, self.text()))
        except AssertionError:
            pytest.fail(f"no {pattern} on the screen:\n{self.text()}")

    def expect_clean_end(self):
        wait_until(lambda: self.text() and self.process.poll() is not None)
        assert self.process.returncode == 0, self.text()
        self.text()
        assert self.output.endswith(b"\x1b[?25h\x1b[?1049l")
        assert termios.tcgetattr(self.slave) == self.modes


def test_keys_show_callers_sort_and_choose_a_process(compiled, spawn):
    program = compiled("two_callers.c")
    first, second = spawn(program, "first"), spawn(program, "\x1b]0;owned\x07")
    terminal = Terminal(spawn, PROFD, "top", "-p", f"{first.pid},{second.pid}", *FAST)
    terminal.expect(rf"{first.pid} +first")
    terminal.expect(rf"{second.pid} +\\x1b\]0;owned\\x07")
    terminal.expect(r"FUNCTION\n +(9\d|100)\.\d .* spin\n")
    assert terminal.screen.title == ""

    terminal.expect(r"CALLERS of spin\n +[678]\d\.\d .* often\n +[123]\d\.\d .* seldom\n", "\r")
    terminal.expect(r"CALLERS of seldom\n.* main\n", DOWN + "\r")
    terminal.expect(r"CALLERS of spin", ESCAPE)
    # Interrupts can bring enough functions to push the program's own off the screen.
    rows = terminal.expect(r"FUNCTION\^\n((?: +\d.*\n){7,})", "\x7fn")[1].splitlines()
    names = [row.split()[3] for row in rows]
    assert names == sorted(names)
    terminal.expect(r"vTOTAL%", "t")
    terminal.expect(rf"FUNCTION in ({first.pid}|{second.pid})\n", "\t\r")
    terminal.expect(r"\(paused\)", " ")
    os.write(terminal.master, b"q")
    terminal.expect_clean_end()


def test_a_tiny_terminal_and_a_signal_leave_it_as_it_was(compiled, spawn):
    target = spawn(compiled("two_callers.c"), "spinner")
    terminal = Terminal(spawn, PROFD, "top", "-p", target.pid, *FAST)
    terminal.expect("spin\n")
    termios.tcsetwinsize(terminal.master, (2, 9))
    terminal.screen.resize(2, 9)
    terminal.process.send_signal(signal.SIGWINCH)
    terminal.expect("^profd top\n$")
    terminal.process.terminate()
    terminal.expect_clean_end()


def test_without_a_terminal_it_prints_plain_updates_of_all_processes(compiled):
    script = f'{compiled("two_callers.c")} spinner & exec "$@"'
    result = profd("top", "-n", 3, *FAST, prefix=[*OWN_PID_NAMESPACE, "sh", "-c", script, "sh"])
    assert result.stdout.count("profd top: ") == 3
    assert re.search(r" 2 +spinner", result.stdout) and " spin\n" in result.stdout
    assert "\x1b" not in result.stdout


def test_it_ends_with_its_target(spawn):
    target = spawn("sleep", "infinity")
    top = spawn(PROFD, "top", "-p", target.pid, *FAST, stdout=-1, stderr=-1, text=True)
    assert top.stdout.readline().startswith("profd top: ")
    target.kill()
    assert "the target has exited" in top.communicate(timeout=60)[1]
    assert top.returncode == 0


def test_memory_shows_who_holds_it_and_what_grows(compiled, spawn):
    steps = "keep_small=80", "wait", "keep=35", "wait", "unmap=35", "wait"
    target = spawn(compiled("memory_steps.c"), *steps, stdin=-1, stdout=-1, bufsize=0)
    target.stdout.readline()
    flags = "--memory", "-p", target.pid, "--window", "10m"
    terminal = Terminal(spawn, PROFD, "top", *flags, *FAST)
    terminal.expect(r"8\d\.\dM held in 1 process, growth 0 .*\n.* first code to touch each page")
    target.stdin.write(b"\n")
    terminal.expect(rf"vHELD +GROWTH +ALLOC/s .*\n +11\dM +\+3\d\.\dM +\S+ +{target.pid} ")
    # Many updates later a level is still the same, where a sum would have grown.
    terminal.expect(r"11\dM held .* last ([2-9]|\d\d)[.\d]*s")
    terminal.expect(r"FUNCTION\n +[78]\d\.\dM .*\[before profiling\]\n")
    terminal.expect(r"SELF +vGROWTH .*\n +([234]\d\.\dM) +\+\1 +\1 +\+\1 .* keep\n", "g")
    terminal.expect(r"CALLERS of keep\n.* take_steps\n", "\r")
    target.stdin.write(b"\n")
    terminal.expect(r"8\d\.\dM held")
    os.write(terminal.master, b"q")
    terminal.expect_clean_end()


def test_growth_leaves_the_window_and_what_is_held_stays(compiled, spawn):
    steps = "wait", "keep=50", "wait", "unmap=30", "wait"
    target = spawn(compiled("memory_steps.c"), *steps, stdin=-1, stdout=-1, bufsize=0)
    target.stdout.readline()
    flags = "--memory", "-p", target.pid, "--window", "400ms"
    top = spawn(PROFD, "top", *flags, *FAST, stdout=-1, text=True)

    def expect(pattern):
        updates = (line for line in top.stdout if line.startswith("profd top: "))
        assert any(re.search(pattern, line) for line in itertools.islice(updates, 200)), pattern

    expect("growth 0")
    for held, sign in (("(49|50)", r"\+"), ("(19|20)", "-")):
        target.stdin.write(b"\n")
        expect(rf"growth {sign}")
        expect(rf" {held}\.\dM held in 1 process, growth 0")


def test_the_heap_of_a_process_with_the_sampler(compiled, spawn):
    steps = "wait", "churn_small=40", "keep_small=100", "wait"
    preload = {"LD_PRELOAD": str(Path(PROFD).with_name("libprofd-heap.so"))}
    target = spawn(compiled("memory_steps.c"), *steps, env=preload, stdin=-1, stdout=-1, bufsize=0)
    target.stdout.readline()
    terminal = Terminal(spawn, PROFD, "top", "--heap", "-p", target.pid, "--window", "10m", *FAST)
    terminal.expect("growth 0 ")
    target.stdin.write(b"\n")
    terminal.expect(r"FUNCTION\n(.*\n){0,2}.* ([6-9]\d\.\d|1[0-4]\d)M +\+\2M .* keep_small\n")
    assert "first code to touch" not in terminal.text()


def test_the_heap_of_a_process_without_probes_is_refused(spawn):
    target = spawn("sleep", "infinity")
    assert "--memory" in profd("top", "--heap", "-p", target.pid, status=1).stderr
    assert "only one" in profd("top", "--heap", "--memory", "-p", target.pid, status=2).stderr


def test_an_event_is_shown_as_a_rate(compiled, spawn):
    target = spawn(compiled("memory_steps.c"), "churn_one_page=1000000")
    flags = "--event", "page-faults", "-p", target.pid, "-n", 1, "--interval", "500ms"
    text = profd("top", *flags).stdout
    total = re.match(r"profd top: (\d+) page-faults a second in 1 process", text)[1]
    own = re.search(rf"EVENTS/s .*\n +([\d.]+) +{target.pid} ", text)[1]
    assert float(own) == pytest.approx(int(total), abs=1) and int(total) > 100
    assert re.search(r"\n +(9\d|100)\.\d .* churn_one_page\n", text)
