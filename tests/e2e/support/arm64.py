"""Cross-builds profd for arm64. The sysroot that it is built against is also the guest's root."""

import os
import subprocess

from support.guest import unpacked_root
from support.profd import ROOT

PROFD_ARM64 = ROOT / "build-arm64/profd"
STOCK_PROGRAMS = ["openssl", "python3", "sqlite3", "xz-utils"]
FIBER_LIBRARIES = ["libboost-context1.74.0", "python3-greenlet"]


def libraries():
    packages = (ROOT / "scripts/packages/build.txt").read_text().splitlines()
    return [name for name in packages if name.endswith("-dev") and " " not in name]


def sysroot(*more_packages):
    return unpacked_root("arm64", [*libraries(), *STOCK_PROGRAMS, *FIBER_LIBRARIES, *more_packages])


def cross_build():
    """Builds PROFD_ARM64, and gives the sysroot."""
    root = sysroot()
    cache = PROFD_ARM64.parent / "CMakeCache.txt"
    if cache.exists() and f"={root}\n" not in cache.read_text():
        subprocess.run(["rm", "-r", PROFD_ARM64.parent], check=True)
    environment = os.environ | {"PROFD_SYSROOT": str(root)}
    subprocess.run([ROOT / "scripts/build", "arm64", "profd"], env=environment, check=True)
    return root
