"""The build finds what it needs in other distributions' layouts, which an overlay recreates."""

import subprocess

import pytest

from support.profd import ROOT

OVERLAY = r"""
mount -t tmpfs layers layers
for directory in /usr /etc; do
    mkdir -p layers$directory/{upper,work}
    mount -t overlay overlay $directory \
        -o lowerdir=$directory,upperdir=layers$directory/upper,workdir=layers$directory/work
done
"""
WRAPPER = r"""
printf '#!/bin/sh\necho "WARNING: bpftool not found for kernel" >&2\nexit 2\n' >/usr/sbin/bpftool
"""
UBUNTU = f"""
mkdir -p /usr/lib/linux-tools/6.8.0-31-generic
mv /usr/sbin/bpftool /usr/lib/linux-tools/6.8.0-31-generic
{WRAPPER}
chmod +x /usr/sbin/bpftool
rm /usr/bin/clang
"""
# CMake looks in lib64 unless it sees that this is Debian.
FEDORA = """
mv /usr/include/libiberty/{ansidecl,demangle,libiberty}.h /usr/include
rm -r /usr/include/libiberty /etc/debian_version
mkdir -p /usr/lib64
mv /usr/lib/*-linux-gnu/libiberty.a /usr/lib64
"""
CONFIGURE = f"cmake -G Ninja -S {ROOT} -B build -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Debug"


def run_changed(directory, *script):
    (directory / "layers").mkdir()
    command = ["unshare", "--mount", "bash", "-ec", "\n".join([OVERLAY, *script])]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


@pytest.mark.slow
def test_profd_builds_and_runs(tmp_path):
    steps = "ninja -C build profd", "build/profd check"
    done = run_changed(tmp_path, UBUNTU, FEDORA, CONFIGURE, *steps)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_tools_and_headers_are_found(tmp_path):
    steps = "ninja -C build -t commands profd"
    done = run_changed(tmp_path, UBUNTU, FEDORA, CONFIGURE, steps)
    assert done.returncode == 0, done.stderr
    assert "/usr/lib/linux-tools/6.8.0-31-generic/bpftool gen skeleton" in done.stdout
    assert "/usr/bin/clang-" in done.stdout and "/usr/lib64/libiberty.a" in done.stdout


@pytest.mark.parametrize(
    ("change", "debian", "fedora"),
    [
        (WRAPPER, "bpftool or linux-tools-generic", "bpftool"),
        ("rm -r /usr/include/libiberty", "libiberty-dev", "binutils-devel"),
        ("rm /usr/lib/*/pkgconfig/libxxhash.pc", "libxxhash-dev", "xxhash-devel"),
    ],
    ids=["tool", "header", "library"],
)
def test_what_is_missing_is_named_with_its_package(tmp_path, change, debian, fedora):
    done = run_changed(tmp_path, change, CONFIGURE)
    cure = f"install {debian} on Debian or Ubuntu, or {fedora} on Fedora"
    assert done.returncode != 0 and cure in " ".join(done.stderr.split())


def test_each_package_of_the_build_has_a_name_on_fedora():
    def names(list_name):
        lines = (ROOT / "scripts/packages" / list_name).read_text().splitlines()
        return [line.split()[0] for line in lines if not line.startswith("#")]

    assert names("fedora-names.txt") == names("build.txt")
