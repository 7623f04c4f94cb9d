"""What the times of samples add to the size of a recording, and to the daemon's files.

Usage, as root: /usr/bin/python3 tests/bench/times.py [--seconds 10] [--keep DIR] [CASE...]
"""

import argparse
import ctypes
import gzip
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from always_on.workloads import PROGRAMS
from support.daemon import Daemon, Host
from support.postgres import postgres
from support.pprof import TIMES_FIELD
from support.profd import profd
from support.protobuf import Message, encode

RECORD_LEVEL, DAEMON_LEVEL = 4, 1  # of compression, as in src/profile/gzip.c

# Starts a program, and gives the flags with which to record it.
Workload = Callable[[Path, int], AbstractContextManager[list]]


def service_command(*command: object) -> list[str]:
    """Keeps one of the services of `always_on` busy."""
    return ["sh", "-c", 'yes 3 | "$@" >/dev/null', "sh", *map(str, command)]


def python_service(_directory: Path) -> list[str]:
    return service_command("/usr/bin/python3", PROGRAMS / "service.py")


def go_service(directory: Path) -> list[str]:
    subprocess.run(
        ["go", "build", "-o", directory / "service", PROGRAMS / "service.go"], check=True
    )
    return service_command(directory / "service")


def serving(service: Callable[[Path], list[str]]) -> Workload:
    @contextmanager
    def workload(directory: Path, seconds: int) -> Iterator[list]:
        yield ["--", "sh", "-c", f'timeout {seconds} "$@"; :', "sh", *service(directory)]

    return workload


@contextmanager
def compiling(directory: Path, _seconds: int) -> Iterator[list]:
    yield ["--", "g++", "-O2", "-g", "-c", PROGRAMS / "inventory.cc", "-o", directory / "out.o"]


@contextmanager
def database(_directory: Path, seconds: int) -> Iterator[list]:
    with postgres() as server:
        command = server.command("pgbench", "--client", 8, "--time", seconds + 30)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as clients:
            yield ["-p", server.pid, "-d", f"{seconds}s"]
            clients.send_signal(signal.SIGTERM)


WORKLOADS: dict[str, Workload] = {
    "compile": compiling,
    "python": serving(python_service),
    "go": serving(go_service),
    "postgres": database,
}
MODES = {"cpu": [], "off-cpu": ["--off-cpu"], "wall": ["--wall"]}
CASES = [*(f"{name}/{mode}" for mode in MODES for name in WORKLOADS), "daemon"]


def compressed_size(data: bytes, level: int) -> int:
    """With the library that profd uses."""
    library = ctypes.CDLL("libdeflate.so.0")
    library.libdeflate_alloc_compressor.restype = ctypes.c_void_p
    compressor = ctypes.c_void_p(library.libdeflate_alloc_compressor(level))
    out = ctypes.create_string_buffer(2 * len(data) + 1024)
    sizes = ctypes.c_size_t(len(data)), ctypes.c_size_t(len(out))
    size = library.libdeflate_gzip_compress(compressor, data, sizes[0], out, sizes[1])
    library.libdeflate_free_compressor(compressor)
    return int(size)


def show(case: str, paths: list[Path], level: int) -> None:
    with_times = without = moments = 0
    for path in paths:
        plain = gzip.decompress(path.read_bytes())
        times = Message(plain).bytes(TIMES_FIELD)
        field = encode((TIMES_FIELD, times))
        assert plain.endswith(field), f"{path} has no times"
        with_times += compressed_size(plain, level)
        without += compressed_size(plain.removesuffix(field), level)
        moments += sum(Message(times).uints(4)[1::2])
    added = with_times - without
    print(
        f"{case:<18}{without / 1024:>10.1f}{added / 1024:>10.1f}{added / without:>8.1%}"
        f"{moments:>10}{added / max(moments, 1):>12.2f}",
        flush=True,
    )


def measure_recording(case: str, directory: Path, seconds: int) -> None:
    name, mode = case.split("/")
    path = directory / f"{name}-{mode}.pb.gz"
    with WORKLOADS[name](directory, seconds) as flags:
        profd("record", "-o", path, *MODES[mode], *flags, timeout=seconds + 600)
    show(case, [path], RECORD_LEVEL)


def measure_daemon(directory: Path, seconds: int) -> None:
    defaults = dict.fromkeys(["interval", "frequency", "max_cpu"])
    with Host() as host:
        for service in (python_service, go_service):
            host.spawn(*service(directory))
        daemon = Daemon(host, directory, off_cpu="true", **defaults)
        time.sleep(3 * seconds)
        daemon.stop()
    for kind in ("cpu", "off-cpu"):
        show(f"daemon/{kind}", list(directory.glob(f"store/v1/{kind}_*")), DAEMON_LEVEL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="where the profiles go")
    parser.add_argument("cases", nargs="*", default=CASES, help=", ".join(CASES))
    arguments = parser.parse_args()
    print(f"{'':<18}{'rest, KiB':>10}{'times':>10}{'added':>8}{'moments':>10}{'bytes each':>12}")
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases:
            if case == "daemon":
                measure_daemon(arguments.keep or Path(scratch), arguments.seconds)
            else:
                measure_recording(case, arguments.keep or Path(scratch), arguments.seconds)
    print("target: at most 30% added to a recording")


if __name__ == "__main__":
    main()
