"""`record --heap` on leaks in several languages and on Redis, and beside heaptrack."""

import re
import subprocess
from collections import Counter

import pytest

from support.heap import SAMPLER, preloading
from support.java import DEBIAN_VERSION, java_home
from support.leaks import SOURCES, leak_command
from support.memory import MIB, mebibytes
from support.pprof import read_profile
from support.profd import PROFD, wait_until
from support.recording import recording

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
# 200 MiB are 400 samples, whose sum has a standard deviation of 5%. That of this many has 2%.
COPIES = 6
MIXED_FILL = """
local text = string.rep('x', 4000)
for i = 1, 20000 do
    redis.call('set', 'string' .. i, text)
    redis.call('append', 'log' .. i % 100, text:sub(1500))
    redis.call('hset', 'hash' .. i % 10, i, text:sub(1000))
    redis.call('rpush', 'list' .. i % 10, text:sub(2000))
    redis.call('sadd', 'set' .. i % 10, i .. text:sub(2500))
    redis.call('zadd', 'sorted' .. i % 10, i, i .. text:sub(3000))
    redis.call('xadd', 'stream', '*', 'field', text:sub(3200))
    redis.call('setbit', 'bits' .. i, 5000, 1)
    redis.call('setrange', 'gone' .. i % 50, 100000, 'x')
    redis.call('del', 'gone' .. i % 50)
end
"""


@pytest.mark.parametrize(
    "language", ["c++", *(pytest.param(name, marks=pytest.mark.slow) for name in ("c", "python"))]
)
def test_a_leak_is_named(language, spawn, tmp_path):
    # Python asks malloc() for objects of over 512 bytes.
    command = [*leak_command(language, tmp_path), 16384, 10]
    processes = [spawn(*command, env=preloading(SAMPLER), **PIPES) for _ in range(COPIES)]
    for process in processes:
        process.stdout.readline()
    pids = ",".join(str(process.pid) for process in processes)
    with recording(tmp_path / "out.pb.gz", "--heap", "--max-cpu", "100%", "-p", pids):
        for process in processes:
            process.stdin.write(b"\n")
            assert process.stdout.readline() == b"done\n"
    profile = read_profile(tmp_path / "out.pb.gz")
    assert mebibytes(profile, "keep") / COPIES == pytest.approx(200, rel=0.1)
    assert mebibytes(profile, "churn", "alloc_space") / COPIES == pytest.approx(600, rel=0.1)
    assert mebibytes(profile, "churn") == 0


@pytest.mark.slow
@pytest.mark.parametrize("language", ["node", "java"])
def test_a_leak_of_buffers_is_named_and_the_object_heap_is_pointed_out(language, spawn, tmp_path):
    command, keeper = ["node", "--expose-gc", SOURCES / "buffers.js"], "keep"
    if language == "java":
        tools = java_home(DEBIAN_VERSION) / "bin"
        subprocess.run([tools / "javac", "-d", tmp_path, SOURCES / "Buffers.java"], check=True)
        command, keeper = [tools / "java", "-Xmx2g", "-cp", tmp_path, "Buffers"], "Buffers.keep"
    # Nearly every buffer of this size is sampled.
    process = spawn(*command, 4 * MIB, 10, env=preloading(SAMPLER), **PIPES)
    process.stdout.readline()
    with recording(tmp_path / "out.pb.gz", "--heap", "-p", process.pid) as recorder:
        process.stdin.write(b"\n")
        assert process.stdout.readline() == b"done\n"
    assert mebibytes(read_profile(tmp_path / "out.pb.gz"), keeper) == pytest.approx(200, rel=0.1)
    assert "object heap of Java or Node.js, is not shown (use --memory)" in recorder.messages


def start_redis(spawn, directory, *prefix, **options):
    """Gives the process, and a function that sends it a command."""
    socket = directory / "socket"
    flags = ["--port", 0, "--unixsocket", socket, "--save", ""]
    redis = spawn(
        *prefix, "redis-server", *flags, stdout=subprocess.DEVNULL, cwd=directory, **options
    )
    wait_until(socket.exists)
    return redis, lambda *words: subprocess.check_output(
        ["redis-cli", "-s", socket, *words], text=True
    )


def test_redis_is_filled(spawn, tmp_path):
    redis, ask = start_redis(spawn, tmp_path, env=preloading(SAMPLER))
    assert "mem_allocator:jemalloc" in ask("info", "memory")
    with recording(tmp_path / "out.pb.gz", "--heap", "--max-cpu", "100%", "-p", redis.pid):
        ask("eval", "for i = 1, 600 do redis.call('setrange', i, 2^20, 'x') end", "0")
        ask("eval", "for i = 1, 400 do redis.call('del', i) end", "0")
    profile = read_profile(tmp_path / "out.pb.gz")
    assert mebibytes(profile, "setrangeCommand") == pytest.approx(200, rel=0.15)
    assert mebibytes(profile, "setrangeCommand", "alloc_space") == pytest.approx(600, rel=0.1)


@pytest.mark.slow
def test_the_largest_stacks_are_heaptracks(spawn, tmp_path):
    """Redis frees nothing when it ends. Both tools name the functions that it exports."""
    exports = subprocess.check_output(
        ["nm", "-D", "--defined-only", "/usr/bin/redis-server"], text=True
    )
    known = set(re.findall(r" T (\w+)", exports))

    def fill(*prefix):
        redis, ask = start_redis(spawn, tmp_path, *prefix)
        ask("eval", MIXED_FILL, "0")
        ask("shutdown")
        assert redis.wait() == 0

    def shares(stacks):
        sums = Counter()
        for names, size in stacks:
            sums[tuple(name for name in names if name in known)] += size
        return Counter({stack: 100 * size / sums.total() for stack, size in sums.items()})

    fill(PROFD, "record", "--heap", "--symbols", "names", "-o", tmp_path / "out.pb.gz", "--")
    profile = read_profile(tmp_path / "out.pb.gz")
    ours = shares(([n for n in s.names if n != "_start"], s.values[3]) for s in profile.samples)

    fill("heaptrack", "-o", tmp_path / "track")
    flags = ["--flamegraph-cost-type", "leaked", "-F", tmp_path / "folded"]
    subprocess.run(
        ["heaptrack_print", *flags, *tmp_path.glob("track.*")], check=True, capture_output=True
    )
    lines = [line.rsplit(" ", 1) for line in (tmp_path / "folded").read_text().splitlines()]
    theirs = shares(
        ([name.split(" ")[0] for name in reversed(stack.split(";")) if name != "_start"], int(size))
        for stack, size in lines
    )

    largest = {stack for each in (ours, theirs) for stack, _ in each.most_common(10)}
    for stack in sorted(largest, key=lambda stack: -theirs[stack]):
        print(f"{theirs[stack]:5.1f}% {ours[stack]:5.1f}%", " < ".join(stack[:5]))
    assert theirs.most_common(1)[0][1] > 15
    assert all(abs(ours[stack] - theirs[stack]) < 5 for stack in largest)
    assert mebibytes(profile) == pytest.approx(sum(int(size) for _, size in lines) / 2**20, rel=0.2)
