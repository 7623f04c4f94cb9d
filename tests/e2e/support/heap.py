"""The heap sampler, the allocators that it stands in front of, and heaptrack to compare it with."""

import os
import subprocess
import sysconfig
from pathlib import Path

from support.pprof import read_profile
from support.profd import PROFD, profd

SAMPLER = PROFD.with_name("libprofd-heap.so")
LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
# What to preload for each.
ALLOCATORS = {
    "glibc": [],
    "jemalloc": [LIBRARIES / "libjemalloc.so.2"],
    "tcmalloc": [LIBRARIES / "libtcmalloc_minimal.so.4"],
}


def preloading(*libraries):
    return os.environ | {"LD_PRELOAD": " ".join(map(str, libraries))}


def record_heap(directory, *command, flags=(), symbols="names", **options):
    """Gives the profile, with profd's `result`."""
    path = directory / "heap.pb.gz"
    options.setdefault("stdin", subprocess.DEVNULL)
    flags = ["--heap", "--symbols", symbols, "--max-cpu", "100%", "-o", path, *flags]
    result = profd("record", *flags, "--", *command, **options)
    profile = read_profile(path)
    profile.result = result
    return profile
