"""The first inputs of each fuzz target: the function NAME here yields those of NAME_fuzz.c."""

import functools
import gzip
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from seeds.beam import beam  # noqa: F401
from seeds.dotnet import dotnet  # noqa: F401
from seeds.lua import lua  # noqa: F401
from seeds.runtimes import hotspot, jit, jit_code, perl, php, python_samples, ruby  # noqa: F401
from seeds.tasks import tasks  # noqa: F401
from seeds.trace import trace  # noqa: F401
from seeds.v8 import v8  # noqa: F401
from support.made_up import At, profile_bytes
from support.profd import ROOT
from support.protobuf import encode

HERE = Path(__file__).parent
ARM64 = "clang --target=aarch64-linux-gnu -fuse-ld=lld"


@functools.cache
def built(compiler, source="program.c", kind="-shared -fPIC"):
    """An ELF file without the padding that would soak up mutations."""
    flags = f"{kind} -nostdlib -Wl,--build-id,-z,max-page-size=16,-z,common-page-size=16,-z,norelro"
    with tempfile.NamedTemporaryFile() as output:
        command = [*compiler.split(), *flags.split(), "-o", output.name, HERE / source]
        subprocess.run(command, check=True)
        return Path(output.name).read_bytes()


def copied(program, *options):
    """The program after objcopy."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(program)
        subprocess.run(["llvm-objcopy", *options, file.name], check=True)
        return Path(file.name).read_bytes()


def python():
    yield from python_samples()
    yield built("gcc -s", "python_host.c")


def stripped_programs():
    return [built(f"{compiler} -O2 -s") for compiler in ("gcc", "gcc -m32", ARM64)]


def programs_with_dwarf():
    compilers = ("gcc -g", "gcc -gdwarf-4 -m32", "gcc -g -gz=zlib", f"{ARM64} -gdwarf-5")
    return [built(f"{compiler} -O2") for compiler in compilers]


def with_split_dwarf(compiler, is_packed):
    """A program that also has the sections of its .dwo or .dwp."""
    with tempfile.TemporaryDirectory() as directory:
        run = functools.partial(subprocess.run, check=True, cwd=directory, capture_output=True)
        run([*compiler.split(), "-O2", "-fPIC", "-gsplit-dwarf", "-c", HERE / "program.c"])
        split = "program.dwp" if is_packed else "program.dwo"
        if is_packed:
            run(["llvm-dwp", "-o", split, "program.dwo"])
        added = []
        for name in re.findall(r"\.debug_\S+", run(["objdump", "-h", split], text=True).stdout):
            run(["llvm-objcopy", f"--dump-section={name}={name}", split, "copy"])
            added.append(f"--add-section={name}={directory}/{name}")
        return copied(built(compiler, f"{directory}/program.o"), *added)


def maps():
    yield Path("/proc/self/maps").read_bytes()[:2000]
    yield (
        b"1000-9000 r-xp 00001000 fd:01 12    /a b\\012c (deleted)\n"
        b"2000-3000 rw-p 00000000 00:00 0 \n"
        b"2800-a000 r-xs 00000000 00:01 7     /dev/zero (deleted)\n"
        b"b000-c000 r-xp 00000000 00:00 0     [vdso]\n"
    )


def notes():
    yield struct.pack("<3I4s16x3I4s", 4, 16, 1, b"GNU", 4, 20, 3, b"GNU") + bytes(range(20))
    yield from stripped_programs()
    yield copied(built("gcc -g -O2"), f"--add-gnu-debuglink={__file__}", "-R.note.gnu.build-id")


def cfi():
    yield from stripped_programs()
    yield built("gcc -O2 -g1 -fno-asynchronous-unwind-tables")
    yield built("gcc -O0 -fno-asynchronous-unwind-tables")
    yield built("gcc -O2 -s -Wl,--no-eh-frame-hdr")
    yield built(f"{ARM64} -O2 -s -mbranch-protection=standard")
    odd = ROOT / "tests/e2e/programs/odd_cfi.S"
    yield built("gcc -s", odd)
    with tempfile.NamedTemporaryFile() as section:
        copied(built("gcc -DDEBUG_FRAME", odd), f"--dump-section=.debug_frame={section.name}")
        yield Path(section.name).read_bytes()


def registered():
    program = built("gcc -O2")
    yield program
    yield copied(program, "-Obinary", "-j.eh_frame")
    yield copied(built("gcc -O2", kind="-r"), "--strip-debug")


def code():
    for number, compiler in enumerate(("gcc", "gcc -m32", ARM64)):
        for level in ("-O0", "-O2"):
            yield bytes([number]) + copied(
                built(f"{compiler} {level}"), "-Obinary", "-j.text", "-j.plt"
            )


def go():
    for layout in (0, 1):
        program = built(f"gcc -s -DSTART_LINES={layout}", "go_program.S", "-static")
        yield program
        yield copied(program, "--rename-section=.gopclntab=.merged")


def rule_table(rules, row_size, size):
    """As a worker encodes it: a row for each rule, and then a hole."""
    units, rows = b"", b""
    for index, rule in enumerate(rules):
        rows += struct.pack("<HH", row_size * (index + 1) - 1, len(units) // 16 + 1)
        units += rule + bytes(-len(rule) % 16)
    head = struct.pack("<QII", 0, size, len(rules) + 1)
    return (
        struct.pack("<Q", len(units) // 16) + units + head + rows + struct.pack("<HH", size - 1, 0)
    )


def stack():
    """x86-64 frames of 16 bytes: one with offsets, one with an expression, and a root."""
    rsp, return_address, cfa, breg7, base = 7, 16, 0xFF, 0x77, 0x10000
    saved = struct.pack("<4Bi", return_address, 0, cfa, 0, -8)
    rules = [
        struct.pack("<4B4x4Bi", 3, 2, 0, 0, cfa, 1, rsp, 0, 16) + saved,
        struct.pack("<4B4x4Bi", 3, 2, 1, 0, cfa, 3, 0, 1, 0)
        + saved
        + struct.pack("<Iiq", breg7, 0, 16),
        struct.pack("<4B4x", 2, 0, 0, 0),
    ]
    table = rule_table(rules, 0x100, 0x8000)
    for pc in (0x1010, 0x2010):
        registers = struct.pack("<34Q", pc, *[base] * 33)
        places = struct.pack("<x48x4Q16x", base, 2 * base, 2 * base, 0x1010)
        frames = struct.pack("<4Q", base + 16, 0x1110, 0, 0x1210)
        yield struct.pack("<2xH", len(table)) + table + registers + places + frames


def config():
    shipped = (ROOT / "packaging/profd.conf").read_text()
    yield "\n".join(re.findall(r"^#\s?([a-z-]+ =.*)", shipped, re.M)).encode()
    text = (
        "[daemon]\r\nInterval: 1m30s ; comment\nexclude_comm = a*, b\ncpus = 0-3,8\n"
        "upload = “https://me:pw@127.0.0.1/x?key=1”\nheader = 'X-A: b'\nlisten = [::1]:1\n"
        "label = a=${PATH}, 'b=$(c)', \"d=e$f\"\n"
    )
    yield text.encode()
    yield text.encode("utf-16")


def pprof():
    samples = [
        (["main", ("outer", "inlined"), "k:read"], 3, {"pid": 7, "service_name": "web"}),
        (["main", 0x40, "j:hot"], 1),
    ]
    yield profile_bytes(samples)
    yield gzip.decompress(profile_bytes(samples))
    held = [(["main", "keep"], [9, 5], {"host": "a", "pid": 7, "profd::held": 1})]
    yield gzip.decompress(profile_bytes(held, kind="memory"))
    woken = ["main", "pthread_cond_wait", "k:do_futex", At("[woken by]"), "main", "k:schedule"]
    waits = [(woken, [1, 10**10], {"state": "sleeping", "tid": 7}), (["main"], [1, 10**9])]
    yield gzip.decompress(profile_bytes(waits, kind="wall"))


def symbolizer():
    yield from programs_with_dwarf()
    for compiler in ("gcc -gdwarf-4", "clang -gdwarf-5"):
        yield with_split_dwarf(compiler, is_packed=False)
        yield with_split_dwarf(compiler, is_packed=True)
    yield from stripped_programs()
    without_cfi = built("gcc -O2 -fno-asynchronous-unwind-tables -fvisibility=hidden -Wl,-x")
    yield copied(without_cfi, "-wN*", "--add-symbol=unsized=.text:0,function,global")
    yield from go()


def probe():
    yield built("gcc -O2 -s -DOWN_PROBES", ROOT / "tests/e2e/programs/heap/steps.c")
    yield from symbolizer()


def text():
    """In the order of the target's parsers."""
    uid = "0a1b2c3d_0a1b_0a1b_0a1b_0a1b2c3d4e5f"
    examples = [
        ["ff10 T __pfx_read\nff20 T read\nff30 t read_more\t[ext4]\nff40 D data\n"],
        [
            f"/kubepods.slice/kubepods-pod{uid}.slice/crio-{'a1' * 32}.scope",
            "/user.slice/user@1.service/a\\x2db@1.service",
            "/lxc.payload.web/run-u12.service",
        ],
        ["1h30m", "1.5GiB", "0-3,8", "0a1b2c3d"],
        ["yesterday 03:10", "2023-11-14T03:10:05.5+01:00", "@1700000000", "1h"],
        [
            "cpu_20231114T221320.000Z_10000ms_1-2_raw.pb.gz",
            "off-cpu_20231114T221320.000Z_1ms_1-2_1m.pb.gz",
        ],
        ["a::Box<int>::area:Box<long>::area:return", "kernel:vfs_read"],
        ["_ZN3BoxIiE4areaEv.cold", "_ZN4core3fmt5write17h0123456789abcdefE", "_RNvC1a1b", "é\x1b"],
    ]
    for parser, texts in enumerate(examples):
        yield from (bytes([parser]) + text.encode() for text in texts)


def messages():
    """In the order of the target's readers."""
    mmap2, comm, fork, ksymbol, in_user = 10, 3, 7, 17, 2
    for kind in (mmap2, comm, fork, ksymbol):
        yield struct.pack("<BIHH3I52x", 0, kind, in_user, 0, 5, 5, 5) + b"/bin/sh\0" + bytes(16)
    answer = struct.pack("<Q2IQ3I", 0x10, 8, 1, 0, 3, 2, 1) + b"f\0_Z1f\0f.c\0"
    yield b"\1" + answer * 2 + struct.pack("<Q2IQ", 0x20, 8, 0, 0x18)
    yield b"\2" + struct.pack("<5Q6s5Q64x", 62, 1, 0, 0, 0, b"f\0g\0h", 7, 0, 0, 16, 1)
    trailers = b"grpc-status: 8\r\ngrpc-message: Bearer hunter2\r\n"
    for status, headers, body in [
        (200, b"", struct.pack(">BIBI", 0, 0, 0x80, len(trailers)) + trailers),
        (200, trailers, encode((1, encode((1, 1), (2, "hunter2"))))),
        (302, b"Location: http://a:hunter2@127.0.0.1/?b\r\n", b"moved"),
        (200, b"Content-Type: application/json\r\n", b'{"error":"hunter2"}'),
        (500, b"Content-Type: application/protobuf\r\n", encode((2, "hunter2"))),
        (400, b"", b"sent to HTTPS port"),
    ]:
        yield struct.pack("<BH", 3, status) + headers + b"\0" + body
    facts, steps = (
        bytes(128),
        struct.pack("<4B4x4Bi4Bi", 3, 2, 0, 0, 255, 1, 7, 0, 8, 16, 0, 255, 0, -8),
    )
    for size in (64, 0x8000):
        yield b"\4" + facts + rule_table([steps, steps], 8, size)
