"""Programs from conda-forge and PyPI, fetched on first use into a cache."""

import asyncio
import fcntl
import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("PROFD_CONDA_CACHE", "/var/cache/profd-conda"))
CONDA_CLIENT = "py-rattler==0.30.0"


def _once(name, install):
    directory, finished = CACHE / name, CACHE / f"{name}.done"
    if not finished.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(CACHE / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not finished.exists():
                install(directory)
                finished.touch()
    return directory


def wheel(requirement, *platforms):
    """The folder in which a wheel from PyPI is installed, for this or other platforms."""

    def install(directory):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
        pip += [f"--platform={platform}" for platform in platforms]
        subprocess.run(
            [*pip, "--only-binary=:all:", "-U", "-t", directory, requirement], check=True
        )

    return _once("-".join([requirement.replace("==", "-"), *platforms[:1]]), install)


def conda_environment(name, packages):
    """The prefix in which these packages from conda-forge are installed."""

    def install(directory):
        env = {**os.environ, "PYTHONPATH": str(wheel(CONDA_CLIENT))}
        subprocess.run([sys.executable, __file__, directory, *packages], env=env, check=True)

    return _once(name, install)


async def _install(prefix, packages):
    import rattler

    gateway = rattler.Gateway(cache_dir=CACHE / "index")
    host = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, gateway, virtual_packages=host)
    await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # the client's threads can crash an interpreter that is shutting down
