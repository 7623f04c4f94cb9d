"""What the benchmarks build, kept between runs in /var/cache/profd-bench or $PROFD_BENCH_CACHE."""

import fcntl
import hashlib
import inspect
import os
import re
import shutil
import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
CACHE = Path(os.environ.get("PROFD_BENCH_CACHE", "/var/cache/profd-bench"))


def prepared(make, sources, *arguments):
    """The directory that `make(directory, *arguments)` has filled, now or in an earlier run."""
    texts = [inspect.getsource(make), repr(arguments)]
    texts += [(PROGRAMS / source).read_text() for source in sources]
    directory = CACHE / f"{make.__name__}-{hashlib.sha256(repr(texts).encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "done").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory, *arguments)
            (directory / "done").touch()
    return directory


def relays(directory, count):
    build_id = bytes(range(100, 120))
    flags = ["-O2", f"-Wl,--build-id=0x{build_id.hex()}", "-o", directory / "relay"]
    subprocess.run(["gcc", *flags, PROGRAMS / "relay.c"], check=True)
    image = (directory / "relay").read_bytes()
    for index in range(count):
        copy = image.replace(build_id, os.urandom(len(build_id)))
        path = directory / f"relay{index}"
        path.write_bytes(re.sub(rb"step(?=_\d\d\0)", b"%04x" % index, copy))
        path.chmod(0o755)


def distinct_binaries(count):
    """Holds relay0, relay1 and so on: copies of relay, each with its own build ID and names."""
    return prepared(relays, ["relay.c"], count)
