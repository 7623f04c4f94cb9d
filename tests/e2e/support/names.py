"""Names addresses of a file through `profd symbolize`, and through other tools to compare."""

import json
import os
import random
import re
import struct
import subprocess
from collections import namedtuple
from pathlib import Path

from support.conda import conda_environment
from support.pprof import decode_profile
from support.profd import profd
from support.protobuf import encode

PROGRAMS = Path(__file__).parents[1] / "programs"
MAPPED_AT = 0x7F0000000000
PAGE = 4096
# Debian's, and the oldest and the newest that profd reads.
GO_TOOLCHAINS = ["debian", "1.18", "1.26"]

Section = namedtuple("Section", "header address offset size")
Symbol = namedtuple("Symbol", "address size")


def run(*command, **options):
    """Runs a tool that must succeed, and gives its standard output."""
    command = list(map(str, command))
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


class Binary:
    """An ELF file, as readelf sees it."""

    def __init__(self, path):
        self.path = Path(path)
        text = run("readelf", "-hlSnW", path, stderr=subprocess.DEVNULL)
        self.build_id = (re.findall(r"Build ID: (\w+)", text) or [""])[0]
        code = re.search(r"LOAD +(\w+) +(\w+) +\w+ +(\w+) +\w+ +R.E", text).groups()
        self.code_offset, self.code_address, self.code_size = (int(field, 16) for field in code)
        table = int(re.search(r"Start of section headers: +(\d+)", text)[1])
        step = int(re.search(r"Size of section headers: +(\d+)", text)[1])
        self.sections = {
            name: Section(table + int(index) * step, *(int(field, 16) for field in fields))
            for index, name, *fields in re.findall(
                r"\[ *(\d+)\] (\.\S+) +\S+ +(\w+) (\w+) (\w+)", text
            )
        }

    def symbol(self, name):
        match = re.search(rf"^(\w+) (\w+) . {re.escape(name)}$", run("nm", "-S", self.path), re.M)
        return Symbol(int(match[1], 16), int(match[2], 16))

    def addresses_of(self, name):
        symbol = self.symbol(name)
        return range(symbol.address, symbol.address + symbol.size)

    def random_addresses(self, count, seed=1):
        text = self.sections[".text"]
        population = range(text.address, text.address + text.size)
        return random.Random(seed).sample(population, min(count, text.size))

    def patch(self, offset, format, *values):
        with open(self.path, "r+b") as file:
            file.seek(offset)
            file.write(struct.pack(format, *values))

    def profile(self, addresses, path=None):
        """A profile without names, with one sample for each of these virtual addresses."""
        start = self.code_offset // PAGE * PAGE
        bias = MAPPED_AT + self.code_offset - start - self.code_address
        limit = bias + self.code_address + self.code_size
        mapping = encode((1, 1), (2, MAPPED_AT), (3, limit), (4, start), (5, 3), (6, 4))
        strings = ["", "samples", "count", str(path or self.path), self.build_id]
        fields = [(1, encode((1, 1), (2, 2))), (3, mapping), *((6, text) for text in strings)]
        for id, address in enumerate(addresses, 1):
            fields.append((4, encode((1, id), (2, 1), (3, address + bias))))
            fields.append((2, encode((1, [id]), (2, [id]))))
        return encode(*fields)


def symbolize(profile, *flags, **options):
    """Gives the frames of each sample of Binary.profile(), in order, and profd's messages."""
    result = profd("symbolize", "/dev/stdin", "-o-", *flags, input=profile, text=False, **options)
    samples = sorted(decode_profile(result.stdout).samples, key=lambda sample: sample.values)
    chains = [[frame for frame in sample.frames if frame.name] for sample in samples]
    return chains, result.stderr.decode()


def names_at(binary, addresses, *flags):
    """The distinct chains of names, innermost first, at these addresses."""
    chains, _ = symbolize(binary.profile(addresses), *flags)
    return {tuple(frame.name for frame in chain) for chain in chains}


def llvm_chains(path, addresses):
    """For each address, llvm-symbolizer's (symbol, file, line), innermost first."""
    tool = os.environ.get("LLVM_SYMBOLIZER", "llvm-symbolizer")
    command = [tool, "--no-demangle", "--output-style=JSON", f"--obj={path}"]
    lines = run(*command, input="".join(f"{address:#x}\n" for address in addresses))
    return [
        [(frame["FunctionName"], frame["FileName"], frame["Line"]) for frame in frames]
        for frames in (json.loads(line)["Symbol"] for line in lines.splitlines())
    ]


def aliases_of(path):
    """The addresses that each symbol has."""
    table = {}
    for address, name in re.findall(r"^(\w+) . ([^@\n]+)", run("nm", path), re.M):
        table.setdefault(name, set()).add(address)
    return table


def same_file(ours, theirs):
    # LLVM puts a relative compilation directory in front of itself.
    ours, theirs = os.path.normpath(ours), os.path.normpath(theirs)
    return ours == theirs or (not os.path.isabs(ours) and theirs.endswith("/" + ours))


def compare_with_llvm(binary, addresses, symbols=None, flags=()):
    """Sorts the addresses into "equal", "padding" and "different", with both answers.

    A function's aliases count as equal. Padding lies between functions: profd leaves it unnamed,
    and LLVM gives it no line, or no name, or that of a symbol that ends before it.
    """
    symbols = symbols or binary.path
    aliases = aliases_of(symbols)
    sized = re.findall(r"^(\w+) (\w+) [tTwWi] ", run("nm", "-S", symbols), re.M)
    functions = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in sized]

    def same(frame, symbol, file, line):
        symbol = symbol.split("@")[0]
        is_alias = aliases.get(frame.system_name, set()) & aliases.get(symbol, set())
        is_same_name = frame.system_name == symbol or (not frame.inlined and is_alias)
        return is_same_name and frame.line == line and (not line or same_file(frame.file, file))

    ours, _ = symbolize(binary.profile(addresses), *flags)
    result = {"equal": [], "padding": [], "different": []}
    for address, frames, theirs in zip(
        addresses, ours, llvm_chains(symbols, addresses), strict=True
    ):
        if len(frames) == len(theirs) and all(
            same(a, *b) for a, b in zip(frames, theirs, strict=True)
        ):
            kind = "equal"
        elif not frames and not any(address in function for function in functions):
            kind = "padding"
        else:
            kind = "different"
        result[kind].append(
            (hex(address), [(f.system_name, f.file, f.line) for f in frames], theirs)
        )
    return result


def system_libc():
    """The C library, and its debug file from libc6-dbg."""
    libc = Binary(Path(run("gcc", "-print-file-name=libc.so.6").strip()).resolve())
    return libc, Path(f"/usr/lib/debug/.build-id/{libc.build_id[:2]}/{libc.build_id[2:]}.debug")


def go_program(version):
    if version == "debian":
        return Path("/usr/bin/go")
    return conda_environment(f"go{version}", [f"go-nocgo {version}.*"]) / "go/bin/go"


def go_build(sources, output, *flags, go="debian", **settings):
    """Builds a list of Go files with one of GO_TOOLCHAINS."""
    environment = {
        **os.environ,
        "CGO_ENABLED": "0",
        "GOTOOLCHAIN": "local",
        "CC": "gcc",
        **settings,
    }
    environment.pop("GOROOT", None)
    run(go_program(go), "build", "-o", output, *flags, *sources, env=environment)
    return output


def go_differences(program, count=10000):
    """Asks the runtime of programs/go_frames.go about its own code, and compares.

    Gives the number of addresses, and those at which profd says something else.
    """
    answers = [json.loads(line) for line in run(program, count).splitlines()]
    binary = Binary(program)
    ours, _ = symbolize(binary.profile(answer["Address"] for answer in answers))
    entries, _ = symbolize(binary.profile(a["Entry"] for a in answers), "--symbols", "names")

    def as_runtime(name):
        return re.sub(r"\[.*\]", "[...]", name)

    differences = []
    for answer, frames, (physical,) in zip(answers, ours, entries, strict=True):
        mine = [[as_runtime(frame.name), frame.file, frame.line] for frame in frames]
        ends = [mine[0], mine[-1][0]] if mine else []
        is_equal = ends == [answer["Innermost"], as_runtime(physical.name)]
        if chain := answer["Frames"]:
            # The runtime hides wrappers, the compiler's and those of reflection.
            is_equal &= chain == [
                frame for frame in mine if frame in chain or not is_wrapper(frame)
            ]
        if not is_equal:
            differences.append((answer, mine))
    return len(answers), differences


def is_wrapper(frame):
    name, file, _ = frame
    return file == "<autogenerated>" or re.search(
        r"\[\.\.\.\]|wrap\d|reflect\.call(Method|Reflect)", name
    )


def marked_line(source, name):
    """The number of the line in programs/SOURCE that ends in a comment "line of NAME"."""
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f" line of {name}"))


def split_debug(program, directory, link=True):
    """Copies a program into a directory as a stripped Binary and NAME.debug."""
    directory.mkdir(parents=True, exist_ok=True)
    stripped, debug = directory / program.name, directory / f"{program.name}.debug"
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug}"] * link, program, stripped)
    return Binary(stripped), debug


def move(file, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return file.rename(target)


def record_program(directory, *command, flags=(), **options):
    """Records a command into DIRECTORY/profile, and gives the profile and the messages."""
    path = directory / "profile"
    result = profd("record", "-F", "999", "-o", path, *flags, "--", *command, **options)
    return decode_profile(path.read_bytes()), result.stderr


def user_names(sample):
    """The names of a sample's frames in user space, leaf first."""
    return [f.name for f in sample.frames if not (f.mapping and "[kernel" in f.mapping.file)]
