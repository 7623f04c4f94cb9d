"""Real builds of CPython."""

from pathlib import Path

from support.conda import conda_environment

PACKAGES = {
    **{f"3.{minor}": [f"python 3.{minor}.* *_cpython"] for minor in range(8, 13)},
    **{f"3.{minor}": [f"python 3.{minor}.* *_cp3{minor}"] for minor in (13, 14)},
    **{f"3.{minor}t": [f"python 3.{minor}.* *_cp3{minor}t"] for minor in (13, 14)},
}


def python_program(version):
    """For a key of PACKAGES, or "debian": the system's own, which is static and stripped."""
    if version == "debian":
        return Path("/usr/bin/python3").resolve()
    return (conda_environment(version, PACKAGES[version]) / "bin/python").resolve()
