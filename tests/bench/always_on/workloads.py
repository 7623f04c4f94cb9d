"""The workloads. Each is a few lasting processes that do a fixed piece of work on request."""

import math
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from always_on.prepared import PROGRAMS, prepared
from support.cost import cpu_seconds
from support.dotnet import Dotnet
from support.profd import ROOT, wait_until

TABLE = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
    select i, hex(i * 2654435761 % 1000003) as word, i * 7919 % 1000 as bucket from n;
create index by_word on t(word);
"""
QUERY = """select count(*) from (select a.bucket, group_concat(b.word) from t a join t b
    on a.word = b.word where a.bucket < 150 group by 1 order by 2);
"""
MAKEFILE = """
all: $(patsubst $(ROOT)/src/%.c,%.o,$(SOURCES))
\tgcc -shared -o /tmp/all.so $(addprefix /tmp/,$(notdir $^))
%.o:
\tgcc -O2 -w -fPIC -D_GNU_SOURCE -I$(ROOT)/src -c $(ROOT)/src/$*.c -o /tmp/$(notdir $@)
"""


@dataclass
class Member:
    command: list
    request: str = "\n"
    answers: int = 1  # lines


def programs(directory, makefile, table):
    (directory / "Makefile").write_text(makefile)
    subprocess.run(["sqlite3", directory / "table.db", table], check=True)
    classes = [PROGRAMS / "Service.java", PROGRAMS / "ShortJob.java"]
    subprocess.run(["javac", "-d", directory, *classes], check=True)
    subprocess.run(
        ["go", "build", "-o", directory / "service", PROGRAMS / "service.go"], check=True
    )


def prepare():
    """Gives a directory with what the workloads need, which would take long to build in a guest."""
    for tool in ("redis-server", "sqlite3", "g++", "clang++", "make", "go", "javac", "node"):
        assert shutil.which(tool), f"install {tool}"
    return prepared(programs, ["Service.java", "ShortJob.java", "service.go"], MAKEFILE, TABLE)


def python(size):
    return Member(["/usr/bin/python3", PROGRAMS / "service.py"], f"{4 * size}\n")


def services(directory, size):
    redis = """
        redis-server --port 0 --unixsocket /tmp/$$ --save '' --dir /tmp >/dev/null &
        until [ -S /tmp/$$ ]; do sleep 0.1; done
        redis-cli -s /tmp/$$"""
    commands = [f"set k{i} v{i}\nzadd z {i * 7 % 99} m{i}\nget k{i}\n" for i in range(70 * size)]
    return [
        Member(["sh", "-c", redis], "".join(commands), 3 * len(commands)),
        Member(["sqlite3", "-readonly", directory / "table.db"], QUERY * size, size),
        python(size),
    ]


def on_request(*command):
    return Member(["sh", "-c", 'while read -r _ && "$@"; do echo; done', "sh", *command])


def compile_cxx(_directory, _size):
    """A request takes seconds, whatever the size."""
    flags = ["-std=c++17", "-O2", "-g", "-c", PROGRAMS / "inventory.cc", "-o"]
    return [on_request(compiler, *flags, f"/tmp/{compiler}.o") for compiler in ("g++", "clang++")]


def compile_c(directory, size):
    """Only one member, as make keeps the CPUs busy."""
    sources = sorted([*ROOT.glob("src/base/*.c"), *ROOT.glob("src/process/*.c")])[: 3 * size]
    make = ["make", "-s", "-r", "-f", directory / "Makefile", f"-j{os.cpu_count() + 1}"]
    make += [f"ROOT={ROOT}", "SOURCES=" + " ".join(map(str, sources))]
    return [on_request(*make)]


def runtimes(directory, size):
    java, node = (service_in(name, directory, size) for name in ("java", "node"))
    return [python(size), java, node, Member([directory / "service"], f"{3 * size}\n")]


def dotnet_service(directory):
    Dotnet(10).build(PROGRAMS / "service.cs", directory)


def dotnet_command(_directory: Path) -> list:
    return Dotnet(10).command(prepared(dotnet_service, ["service.cs"]) / "service.dll")


def script(interpreter: str, suffix: str) -> Callable[[Path], list]:
    return lambda _directory: [interpreter, PROGRAMS / f"service.{suffix}"]


SERVICE_COMMANDS = {
    "node": script("node", "js"),
    "java": lambda directory: ["java", "-Xmx128m", "-cp", directory, "Service"],
    "ruby": script("ruby", "rb"),
    "php": script("php", "php"),
    "dotnet": dotnet_command,
    "perl": script("perl", "pl"),
    "lua": script("lua5.4", "lua"),
    "luajit": script("luajit", "lua"),
    "erlang": script("escript", "erl"),
    "python": script("/usr/bin/python3", "py"),
}


def service_in(runtime: str, directory: Path, size: int) -> Member:
    return Member(SERVICE_COMMANDS[runtime](directory), f"{3 * size}\n")


def services_in(*names: str) -> Callable[[Path, int], list[Member]]:
    return lambda directory, size: [service_in(name, directory, size) for name in names]


WORKLOADS = {
    "services": services,
    "compile": compile_cxx,
    "compile-c": compile_c,
    "runtimes": runtimes,
    **{name: services_in(name) for name in SERVICE_COMMANDS},
    "every-runtime": services_in(*SERVICE_COMMANDS),
}


class Workload:
    """A `size` of 1 gives each member about 10 ms of work for a request."""

    def __init__(self, name, host, directory, size):
        members = WORKLOADS[name](directory, size)
        copies = 1 if name == "compile-c" else math.ceil(os.cpu_count() / len(members))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._members = [(m, host.spawn(*m.command, **pipes)) for m in members * copies]
        self.time_round()

    def _ask(self, member, process):
        process.stdin.write(member.request)
        process.stdin.flush()

    def _await(self, member, process):
        for _ in range(member.answers):
            assert process.stdout.readline(), f"{member.command} has ended"

    def time_round(self):
        """The seconds until all members have done one piece of work."""
        start = time.monotonic()
        for pair in self._members:
            self._ask(*pair)
        for pair in self._members:
            self._await(*pair)
        return time.monotonic() - start

    @contextmanager
    def running(self):
        """Keeps all members busy during the block."""
        done = threading.Event()

        def keep_busy(*pair):
            self._ask(*pair)
            while not done.is_set():
                self._ask(*pair)
                self._await(*pair)
            self._await(*pair)

        threads = [threading.Thread(target=keep_busy, args=p, daemon=True) for p in self._members]
        for thread in threads:
            thread.start()
        try:
            yield
            assert all(thread.is_alive() for thread in threads), "a member has ended"
        finally:
            done.set()
        wait_until(lambda: not any(thread.is_alive() for thread in threads), timeout=600)

    def cpu_seconds(self):
        return sum(cpu_seconds(process.pid) for _, process in self._members)
