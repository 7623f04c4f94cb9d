"""What the daemon keeps of the code of many processes has one bound."""

import os
import re
import subprocess

import pytest

from support import procfs
from support.daemon import Daemon, Host

PROCESSES = 30
FUNCTIONS = 200
# The starts of a script's lines then take over 3 MiB, and those of all 90 MiB.
LINES_APART = 4000
# For each line of input, all functions run for a millisecond. Each has a line of its own.
PROGRAM = """
const [own, count, apart] = process.argv.slice(1);
const names = Array.from({length: count}, (_, i) => `work_${own}_${i}`);
const body = "() { for (const end = performance.now() + 1; performance.now() < end; ); }";
const source = names.map(name => `function ${name}${body}`).join("\\n".repeat(apart));
const functions = require("vm").runInThisContext(`${source}; [${names}]`, `script_${own}.js`);
require("readline").createInterface({input: process.stdin}).on("line", () => {
    functions.forEach(work => work());
    console.log();
});
"""


def heap_mib(pid):
    return int(re.search(r"RssAnon:\s+(\d+)", procfs.read(f"/proc/{pid}/status"))[1]) / 1024


def work(process):
    process.stdin.write(b"\n")
    assert process.stdout.readline()


@pytest.mark.slow
def test_many_processes_share_one_budget_and_keep_their_names(tmp_path):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    with Host() as host:
        daemon = Daemon(host, tmp_path, interval="1m", frequency=97)
        processes, heaps = [], []
        for own in range(PROCESSES):
            processes.append(
                host.spawn("node", "-e", PROGRAM, own, FUNCTIONS, LINES_APART, **pipes)
            )
            work(processes[-1])
            heaps.append(heap_mib(daemon.pid))
        # By now most have been forgotten.
        for process in processes:
            work(process)
            heaps.append(heap_mib(daemon.pid))
        daemon.stop()
        samples = [sample for profile in daemon.profiles() for sample in profile.samples]
        for process in processes:
            process.stdin.close()
            process.stdout.close()
    frames = [frame for s in samples for frame in s.frames if frame.name.startswith("work_")]
    placed = [frame for frame in frames if frame.start_line]
    for frame in placed:
        _, own, number = frame.name.split("_")
        assert frame.file == f"script_{own}.js"
        assert frame.start_line == 1 + int(number) * LINES_APART
        assert frame.line in (0, frame.start_line)
    assert len({frame.file for frame in placed}) == PROCESSES
    assert len(placed) >= 0.9 * len(frames)
    scale = -(-97 * os.cpu_count() // 490)
    assert max(heaps) - heaps[0] < 16 * scale + 24
