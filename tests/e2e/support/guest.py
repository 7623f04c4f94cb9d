"""Runs a bash script as root in an emulated guest with a Debian kernel and no network.

    result = run_in_guest('"$PROFD" record -o out.pb.gz -- sleep 1', tmp_path, kernel="6.12")

The script starts in the given directory, which the guest shares with the host, so files go in and
come out through it. The checkout ($CHECKOUT) and $PROFD are there too, read-only; all of these
keep their paths. The root is the host's, read-only, with a fresh /tmp and with changes to /etc,
/var, /root and /usr/local kept in memory. `root=clean_root([PACKAGE...])` boots a minimal Debian
instead, writable and with systemd as PID 1; it has only the libraries that those packages bring.
modprobe works in both.
"""

import contextlib
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import guest_images
from support.guest_images import clean_root, unpacked_root
from support.profd import PROFD, ROOT, wait_until

__all__ = ["CLOCK_RATES", "KERNELS", "clean_root", "run_in_guest", "unpacked_root"]

KERNELS = list(guest_images.KERNEL_PACKAGES)
VIRTIOFSD = "/usr/lib/qemu/virtiofsd"
MACHINES = {
    "amd64": ("qemu-system-x86_64 -machine q35 -cpu max,la57=off", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off", "ttyAMA0"),
}
KERNEL_FLAGS = (
    "quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check tsc=reliable"
    " systemd.mask=serial-getty@ttyS0.service"  # without udev it would wait 90 s for its device
)
# By the mark of the tests that run at it. At a tenth, an emulated CPU seems about as fast as a real
# one, and a test takes that much longer.
CLOCK_RATES = {"not slow_clock": 1, "slow_clock": 1 / 10}
KERNEL_TROUBLE = ["BUG:", "Oops", "Kernel panic"]
PATH = "/run/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


@dataclass
class GuestResult:
    status: int
    output: str  # standard output and standard error
    console: str  # the kernel's messages


def _start_script(directory, env):
    variables = {"PATH": PATH, "HOME": "/root", "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
    variables |= {"PROFD": PROFD, "CHECKOUT": ROOT, "PROFD_IN_GUEST": "1", **env}
    words = ["/usr/bin/env", "-i", *(f"{key}={value}" for key, value in variables.items())]
    return (
        f"cd {shlex.quote(str(directory))}\n"
        f"{shlex.join(words)} bash -e /run/guest/script </dev/null >>/run/guest/output 2>&1\n"
        "echo $? >/run/guest/status\n"
        "exec /run/bin/busybox poweroff -f\n"
    )


def _pack_initramfs(scratch, kernel, root_kind, mounts):
    tree = shutil.copytree(kernel / "initramfs", scratch / "initramfs")
    init = (Path(__file__).parent / "guest_init.sh").read_text()
    (tree / "init").write_text("#!/busybox sh\n/busybox --install -s /\nPATH=/\n" + init)
    (tree / "init").chmod(0o755)
    (tree / "settings").write_text(
        f"root_kind={root_kind}\nkernel_directory={shlex.quote(str(kernel))}\n"
    )
    (tree / "shares").write_text("".join(f"{tag} {path}\n" for tag, path in mounts.items()))
    pack = "find . | cpio --quiet -o -H newc >../initramfs.cpio"
    subprocess.run(pack, shell=True, cwd=tree, check=True)
    return scratch / "initramfs.cpio"


@contextlib.contextmanager
def _file_server(scratch, tag, source, writable):
    """Serves a directory, and gives QEMU's flags for it."""
    socket, view = scratch / f"{tag}.socket", scratch / f"{tag}.view"
    view.mkdir()
    # The guest's root must not be able to write to the host, so the server gets a read-only view.
    script = 'mount --bind -o "$1" "$2" "$3" && shift 3 && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", "rw" if writable else "ro"]
    command += [source, view, VIRTIOFSD, f"--socket-path={socket}", "-o", f"source={view}"]
    command += ["-o", "cache=auto" if writable else "cache=always"]
    log = scratch / f"{tag}.log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as server:
        try:
            wait_until(lambda: socket.exists() or server.poll() is not None)
            assert socket.exists(), f"virtiofsd did not start: {log.read_text()}"
            yield [
                *("-chardev", f"socket,id={tag},path={socket}"),
                *("-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"),
            ]
        finally:
            server.terminate()


def _read(path):
    return path.read_text(errors="replace") if path.exists() else ""


def run_in_guest(
    script,
    directory,
    *,
    kernel="6.1",
    arch="amd64",
    root=Path("/"),
    shares=(),
    env=None,
    kernel_flags="",
    cpus=2,
    steady_clock=False,
    clock_rate=1,
    memory="2G",
    timeout=900,
    status=0,
):
    """Runs the script with `bash -e` and checks its exit status, unless `status` is None.

    `shares` are more directories that the guest sees read-only. With `steady_clock`, busy time is
    counted in instructions, so the host's load cannot change what is sampled; all CPUs then take
    turns on one thread. At a `clock_rate` below 1 the guest's time passes slower than the host's,
    so its CPUs seem that much faster.
    """
    directory, images = Path(directory).resolve(), guest_images.kernel(kernel, arch)
    root_kind = "disk" if root.is_file() else "host" if root == Path("/") else "directory"
    qemu, console = MACHINES[arch]
    # One guest keeps two CPUs busy, and more would starve each other.
    with guest_images.locked("running"), contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="profd-guest-")))
        control = scratch / "control"
        control.mkdir()
        (control / "script").write_text(script)
        (control / "start").write_text(_start_script(directory, env or {}))

        command = ["faketime", "-m", "-f", f"+0 x{clock_rate}"] if clock_rate != 1 else []
        command += qemu.split()
        paths = {ROOT, images, directory, *(Path(share).resolve() for share in shares)}
        paths |= set() if PROFD.is_relative_to(ROOT) else {PROFD.parent}
        mounts = {f"share{number}": path for number, path in enumerate(sorted(paths))}
        for tag, path in mounts.items():
            command += stack.enter_context(_file_server(scratch, tag, path, path == directory))
        command += stack.enter_context(_file_server(scratch, "control", control, True))
        mounts["control"] = "/run/guest"
        if root_kind == "disk":
            command += ["-drive", f"file={root},format=raw,if=virtio,snapshot=on"]
        else:
            command += stack.enter_context(_file_server(scratch, "root", root, False))

        command += [
            *("-accel", "tcg", "-nic", "none", "-smp", str(cpus), "-m", memory),
            *("-object", f"memory-backend-memfd,id=ram,size={memory},share=on"),
            *("-machine", "memory-backend=ram", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-serial", f"file:{scratch / 'console'}", "-kernel", images / "vmlinuz"),
            *("-initrd", _pack_initramfs(scratch, images, root_kind, mounts)),
            *("-append", f"console={console} {KERNEL_FLAGS} {kernel_flags}"),
        ]
        command += ["-icount", "shift=2"] if steady_clock else []
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(command, stdin=subprocess.DEVNULL, timeout=timeout, check=True)
        ended, output = _read(control / "status"), _read(control / "output")
        messages = _read(scratch / "console")

    report = f"\n{output}\nconsole:\n{messages[-4000:]}"
    assert ended, f"the guest stopped, or took over {timeout} s:{report}"
    assert not any(sign in messages for sign in KERNEL_TROUBLE), f"the kernel failed:{report}"
    assert status in (None, int(ended)), f"exit status {int(ended)}:{report}"
    return GuestResult(int(ended), output, messages)
