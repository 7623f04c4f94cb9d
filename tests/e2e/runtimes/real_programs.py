"""A real program for each runtime, recorded at 999 Hz, and compared with another profiler.

The slow tests judge these, and tests/bench/runtimes.py prints them.
"""

import json
import re
import subprocess
import zipfile
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import test_erlang
import test_lua
import test_node
import test_ruby
from python_stacks import PROGRAMS, python_frames
from test_php_frames import php_frames, php_names

from support.conda import conda_environment, wheel
from support.cpuprofile import stacks_of_cpu_profile, watching_cpu_time
from support.dotnet import Dotnet
from support.java import java_home
from support.nettrace import read_samples
from support.pprof import Profile, Sample, read_profile
from support.profd import PROFD, ROOT, profd
from support.pythons import python_program
from support.recording import recording, samples_in

WORKLOADS = ROOT / "tests/bench/always_on/programs"
Stacks = Iterable[tuple[Iterable[Hashable], int]]
Shares = dict[Hashable, float]


@dataclass
class Run:
    program: str
    profile: Profile
    lacking: float  # the share of samples that profd counts as lacking a runtime's frames

    @property
    def whole(self) -> float:
        return self.profile.share(lambda sample: not sample.truncated)


@dataclass
class Comparison:
    """Each function's total share, as profd and the peer found it in the same run."""

    peer: str
    ours: Shares
    theirs: Shares
    note: str = ""
    gaps: Counter = field(init=False)

    def __post_init__(self) -> None:
        names = self.ours.keys() | self.theirs.keys()
        self.gaps = Counter({n: abs(self.ours.get(n, 0) - self.theirs.get(n, 0)) for n in names})

    @property
    def widest(self) -> float:
        return max(self.gaps.values())

    def __str__(self) -> str:
        [(name, gap)] = self.gaps.most_common(1)
        both = f"{self.ours.get(name, 0):.1%} here and {self.theirs.get(name, 0):.1%} there"
        return (
            f"{100 * gap:.1f} points from {self.peer}, the widest of {len(self.gaps)} functions: "
            f"{name} has {both}{self.note and '; '}{self.note}"
        )


def run(program: str, directory: Path, *command: object, frequency: int = 999) -> Run:
    path = directory / "real.pb.gz"
    flags = ["-F", frequency, "--symbols", "names", "-o", path]
    summary = profd("record", *flags, "--", *command, cwd=directory, timeout=600).stderr
    profile, lacking = read_profile(path), re.search(r"(\d+) lack frames", summary)
    return Run(program, profile, int(lacking[1]) / profile.total() if lacking else 0)


def shares(stacks: Stacks, among: str = "") -> Shares:
    """Of the functions whose names start with a match of the pattern."""
    totals, whole = Counter(), 0
    for names, weight in stacks:
        totals.update(dict.fromkeys(names, weight))
        whole += weight
    return {name: total / whole for name, total in totals.items() if re.match(among, str(name))}


def stacks(
    samples: Iterable[Sample], names: Callable[[Sample], list] = lambda sample: sample.names
) -> Stacks:
    return [(names(sample), sample.values[0]) for sample in samples]


def folded(path: Path) -> Stacks:
    rows = (line.rpartition(" ") for line in path.read_text().splitlines())
    return [(stack.split(";"), int(count)) for stack, _, count in rows]


def known_to(theirs: Shares, ours: Shares) -> Shares:
    """For a peer that names some kinds of function in its own way, or not at all."""
    return {name: share for name, share in ours.items() if name in theirs}


# ---- Python ----


def library_work(version: str, seconds: int) -> list:
    return [python_program(version), WORKLOADS / "library_work.py", seconds]


def python_library(directory: Path, version: str) -> Run:
    return run("the standard library", directory, *library_work(version, 8))


def beside_py_spy(directory: Path, version: str) -> Comparison:
    """Python has no sampler of its own. This one stops it, which a CPU profile does not see."""
    path, listing = directory / "both.pb.gz", directory / "py-spy.txt"
    py_spy = wheel("py-spy==0.4.3") / "bin/py-spy"
    with subprocess.Popen(list(map(str, library_work(version, 60)))) as work:
        with recording(path, "-p", work.pid, "-F", 999):
            flags = ["-p", work.pid, "-r", 200, "-d", 15, "-f", "raw", "--nolineno", "-o", listing]
            subprocess.run([py_spy, "record", *map(str, flags)], check=True, capture_output=True)
        work.kill()
    ours = stacks(
        read_profile(path).samples,
        lambda sample: [f"{f.name} ({Path(f.file).name})" for f in python_frames(sample)],
    )
    theirs = [
        ([re.sub(r"\(.*/", "(", n) for n in names], count) for names, count in folded(listing)
    ]
    return Comparison("py-spy", shares(ours), shares(theirs))


# ---- Java ----


def compiling_java_util(directory: Path, version: str, *flags: str) -> list:
    archive = conda_environment(f"jdk{version}", [f"openjdk {version}.*"]) / "lib/jvm/lib/src.zip"
    with zipfile.ZipFile(archive) as zipped:
        names = [n for n in zipped.namelist() if re.fullmatch(r"java.base/java/util/\w+.java", n)]
        zipped.extractall(directory, names)
    java = java_home(int(version)) / "bin/java"
    return [java, *flags, WORKLOADS / "Compile.java", directory / "java.base", 8]


def javac(directory: Path, version: str) -> Run:
    return run("javac", directory, *compiling_java_util(directory, version))


def runs_java(sample: Sample) -> bool:
    """The Flight Recorder takes a sample only then."""
    leaf = sample.frames[0]
    return (leaf.file.endswith(".java") or " or inlined" in leaf.name) and not sample.truncated


def beside_flight_recorder(directory: Path, version: str) -> Comparison:
    path, among = directory / "run.jfr", r"com\.sun\.(?!.*\$\$Lambda)"
    own = [f"-XX:StartFlightRecording=jdk.ExecutionSample#period=2ms,filename={path}"]
    own += ["-Xlog:jfr+startup=off", "-XX:FlightRecorderOptions=stackdepth=2048"]
    command = compiling_java_util(directory, version, *own)
    # Before this method, Java code starts the Flight Recorder itself.
    root = "Compile.main"
    samples = filter(runs_java, samples_in(run("javac", directory, *command).profile, root))
    printing = ["print", "--stack-depth", "2048", "--events", "ExecutionSample", path]
    text = subprocess.check_output([java_home(int(version)) / "bin/jfr", *printing], text=True)
    events = text.split("jdk.ExecutionSample")[1:]
    theirs = [(re.findall(r"^ +([\w.$<>]+)\(", event, re.M), 1) for event in events]
    theirs = [(names, count) for names, count in theirs if root in names]
    return Comparison("the Flight Recorder", shares(stacks(samples), among), shares(theirs, among))


# ---- Node.js ----

TYPESCRIPT = Path("/usr/share/nodejs/typescript/lib")


def checking_types(directory: Path, version: str, *flags: str) -> list:
    options = {"noEmit": True, "types": [], "lib": ["es2020", "dom"]}
    project = {"compilerOptions": options, "files": [str(TYPESCRIPT / "typescript.d.ts")]}
    (directory / "tsconfig.json").write_text(json.dumps(project))
    return [test_node.program_of(version), *flags, TYPESCRIPT / "tsc.js"]


def typescript(directory: Path, version: str) -> Run:
    return run("the TypeScript compiler", directory, *checking_types(directory, version))


def typescript_shares(profile: Profile, with_inlined: bool) -> Shares:
    """Node's profiler gives the collector's time to no function. Nor does it see itself being
    stopped and written out, which happens within process.exit()."""
    return shares(
        ([(f.name, f.start_line) for f in frames if with_inlined or not f.inlined], s.values[0])
        for s in profile.samples
        if (frames := [f for f in s.frames if f.file.endswith("tsc.js")])
        and not any("Heap::CollectGarbage" in name or "RunAtExit" in name for name in s.names)
    )


def beside_cpu_prof(directory: Path, version: str) -> Comparison:
    work = checking_types(directory, version, "--cpu-prof", "--cpu-prof-name=own.cpuprofile")
    with watching_cpu_time(directory / "pid") as readings:
        command = ["sh", "-c", 'echo $$ >pid; exec nice -n -10 "$@"', "-", *work]
        profile = run("the TypeScript compiler", directory, *command).profile
    ours = typescript_shares(profile, with_inlined=True)
    theirs = shares(stacks_of_cpu_profile(directory / "own.cpuprofile", readings))
    if test_node.major_of(work[0]) != 24:
        return Comparison("--cpu-prof", ours, theirs)
    least = typescript_shares(profile, with_inlined=False)
    nearest = {n: min(max(theirs.get(n, 0), least.get(n, 0)), most) for n, most in ours.items()}
    note = "it cannot see what Maglev has inlined, so inlined time counts either way"
    return Comparison("--cpu-prof", nearest, theirs, note)


# ---- Ruby ----


def documenting(directory: Path, build: str) -> list:
    return [*test_ruby.command_of(build, directory), PROGRAMS / "rdoc_work.rb", directory / "doc"]


def rdoc(directory: Path, build: str) -> Run:
    return run("RDoc", directory, *documenting(directory, build))


def as_stackprof_names(sample: Sample) -> list[str]:
    """It gives a collection no callers, and a block the name of its method."""
    if test_ruby.COLLECTION in sample.names:
        return ["(garbage collection)"]
    return [name.rpartition(" in ")[2] for name in sample.names]


def beside_stackprof(directory: Path, build: str) -> Comparison:
    profile = run("RDoc", directory, *documenting(directory, build), "folded").profile
    theirs = shares(folded(directory / "folded"), r"RDoc|String#|Array#|\(garbage")
    ours = shares(stacks(samples_in(profile, "StackProf.run"), as_stackprof_names))
    return Comparison("stackprof", known_to(theirs, ours), theirs)


# ---- PHP ----


def twig(directory: Path, php: str) -> Run:
    return run("Twig", directory, php, PROGRAMS / "twig_work.php", 5)


def beside_excimer(directory: Path, php: str) -> Comparison:
    """It gets a sample only at each tick of the kernel, so chance takes long to even out."""
    profile = run("Twig", directory, php, PROGRAMS / "twig_work.php", 30, "folded").profile
    theirs = shares(folded(directory / "folded"), r"Twig\\|twig_")
    ours = shares(stacks(filter(php_frames, profile.samples), php_names))
    return Comparison("Excimer", known_to(theirs, ours), theirs)


# ---- .NET ----


def roslyn(directory: Path, version: str) -> Run:
    return run("Roslyn", directory, *Dotnet(int(version)).compile_copies(directory, 60))


def beside_event_pipe(directory: Path, version: str) -> Comparison:
    """On one thread, since it also samples those that wait."""
    root, trace = "Microsoft.CodeAnalysis.CommonCompiler.CompileAndEmit", directory / "own.nettrace"
    command = Dotnet(int(version)).compile_copies(
        directory,
        40,
        "-parallel-",
        EnableDiagnostics=1,
        EnableEventPipe=1,
        EventPipeOutputPath=trace,
        EventPipeConfig="Microsoft-DotNETCore-SampleProfiler:0:5",
    )
    ours = stacks(samples_in(run("Roslyn", directory, *command).profile, root))
    theirs = [(names, 1) for names in read_samples(trace) if root in names]
    # It samples a thread only where that stops for the garbage collector.
    [(leaf, count)] = Counter(names[0] for names, _ in theirs).most_common(1)
    note = f"{count / len(theirs):.1%} of its samples end in {leaf}"
    return Comparison(
        "EventPipe", shares(ours, r"Microsoft\."), shares(theirs, r"Microsoft\."), note
    )


# ---- Perl ----

TIDY = 'perltidy(argv => "-npro", source => $INC{"Perl/Tidy.pm"}, destination => \\my $out)'
PRINT_TIMES = """
    my $subs = Devel::NYTProf::Data->new({quiet => 1})->subname_subinfo_map;
    print "$_ ", $subs->{$_}->incl_time, "\\n" for keys %$subs
"""


def perltidy(directory: Path, perl: str) -> Run:
    return run("Perl::Tidy", directory, perl, "-MPerl::Tidy", "-e", TIDY)


def beside_nytprof(directory: Path, perl: str) -> Comparison:
    top, settings = "Perl::Tidy::perltidy", "NYTPROF=clock=2:stmts=0:slowops=0:calls=0"
    work = ["env", settings, perl, "-d:NYTProf", "-MPerl::Tidy", "-e", TIDY]
    ours = shares(stacks(samples_in(run("Perl::Tidy", directory, *work).profile, top, 1000)))
    command = [perl, "-MDevel::NYTProf::Data", "-e", PRINT_TIMES]
    rows = subprocess.check_output(command, cwd=directory, text=True).splitlines()
    times = {name: float(time) for name, _, time in (row.rpartition(" ") for row in rows)}
    theirs = {
        name: time / times[top]
        for name, time in times.items()
        if name.startswith("Perl::Tidy") and not re.search("BEGIN|__ANON__", name)
    }
    return Comparison("NYTProf", known_to(theirs, ours), theirs)


# ---- Lua and LuaJIT ----


def checking(version: str) -> list:
    return [*test_lua.command_of(version), PROGRAMS / "luacheck_work.lua"]


def luacheck(directory: Path, version: str) -> Run:
    return run("luacheck", directory, *checking(version), 5)


def has_whole_lua_stack(sample: Sample) -> bool:
    names = [frame.name for frame in test_lua.lua_frames(sample)]
    return not sample.truncated and names[:1] == ["main chunk <luacheck_work.lua>"]


def beside_jit_profile(directory: Path, version: str) -> Comparison:
    profile = run("luacheck", directory, *checking(version), 8, "shares").profile
    ours = stacks(
        filter(has_whole_lua_stack, profile.samples),
        lambda sample: [f"{f.file}:{test_lua.first_line(f)}" for f in test_lua.lua_frames(sample)],
    )
    rows = map(str.split, (directory / "shares").read_text().splitlines())
    theirs = {place: float(share) for place, share in rows if "/luacheck/" in place}
    return Comparison("jit.profile", known_to(theirs, shares(ours)), theirs)


# ---- Erlang ----


def compiling_stdlib(directory: Path, version: str, *flags: str) -> list:
    (library,) = (test_erlang.conda(26) / "lib/erlang/lib").glob("stdlib-*")
    files = [library / f"src/{name}.erl" for name in ("erl_scan", "digraph", "dets_utils")]
    erl = test_erlang.Erlang(version, directory).erl
    return [*erl, *flags, "-run", "compile_work", "main", library / "include", *files]


def erlang_compiler(directory: Path, version: str) -> Run:
    return run("the Erlang compiler", directory, *compiling_stdlib(directory, version))


def erlang_shares(profile: Profile) -> Shares:
    """Of the compiler's samples in Erlang code. From C, frame pointers do not lead to that."""
    running = (s for s in profile.samples if re.search(r"/\d+$|global::", s.names[0]))
    found = stacks(running, lambda s: [name.lstrip("$").replace("'", "") for name in s.names])
    return shares((row for row in found if "compile:fold_comp/4" in row[0]), r"\w+:.*/\d+$")


def beside_perf_map(directory: Path, version: str) -> Comparison:
    """A copy of profd that does not know Erlang watches the same run, by its frame pointers."""
    other, path = directory / "profd", directory / "other.pb.gz"
    other.write_bytes(PROFD.read_bytes().replace(b"driver_system_info", b"x" * 18))
    other.chmod(0o755)
    command = [other, "record", "-F", 1999, "--symbols", "names", "-o", path, "--"]
    command += ["sh", "-c", '"$@" & wait; mv /tmp/perf-$!.map /tmp/jit-$!.dump "$0"', directory]
    command += compiling_stdlib(directory, version, "+JPperf", "true")
    ours = erlang_shares(run("the Erlang compiler", directory, *command, frequency=1997).profile)
    theirs = erlang_shares(read_profile(path))
    return Comparison("its perf map and frame pointers", known_to(theirs, ours), theirs)
