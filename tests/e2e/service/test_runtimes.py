"""Every runtime under the shipped unit: as another user's service, and in a container."""

import shutil
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
import python_stacks
import test_dotnet
import test_erlang
import test_lua
import test_node
import test_perl
import test_php_frames
import test_ruby

from support import dotnet, java, known_calls
from support.pprof import decode_profile
from support.service import Service

pytestmark = pytest.mark.slow

HOME = Path("/var/lib/shop")
AS_USER = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
# They are stopped long before.
SECONDS = 3000
ENOUGH = 200
PATIENCE = 300  # seconds
# Scripts that run their arguments. A container's files are on mounts that the service lacks.
PLACES = {
    "host": f'cd {HOME}; exec {AS_USER} "$@"',
    "container": f"""exec unshare --pid --fork --mount-proc --net sh -ec '
        mount -t overlay -o lowerdir={HOME}/empty:/usr overlay /usr
        mount -t overlay -o lowerdir={HOME}/empty:{HOME}/image overlay {HOME}
        mount -t tmpfs tmp /tmp
        cd {HOME}; exec {AS_USER} "$@"' - "$@"
    """,
}


class Call(NamedTuple):
    """A frame that nearly all samples of a command have."""

    command: Callable[[], list]
    function: str
    file: str
    line: int


def call_in_script(program, module, function, mark="chain"):
    script = HOME / module.KNOWN.name
    command = [*program.split(), script, SECONDS, "chain"]
    return Call(lambda: command, function, str(script), module.LINES[mark])


LUA_START = next(line for line, name in test_lua.DEFINED.items() if name == "checkout")
LUA_NAME = f"checkout <{test_lua.KNOWN.name}:{LUA_START}>"
CALLS = {
    "python": call_in_script("/usr/bin/python3", python_stacks, "chain"),
    "node": call_in_script("node", test_node, "chain"),
    "lua": call_in_script("lua5.4", test_lua, LUA_NAME, "checkout"),
    "luajit": call_in_script("luajit", test_lua, LUA_NAME, "checkout"),
    "php": call_in_script("php -n", test_php_frames, "chain"),
    "perl": call_in_script("perl", test_perl, "main::chain"),
    "ruby": call_in_script("ruby --yjit", test_ruby, "Object#chain"),
    "erlang": Call(
        lambda: ["erl", *test_erlang.QUIET, *f"-run known_erlang main {SECONDS}.0 chain".split()],
        "known_erlang:chain/1",
        str(test_erlang.KNOWN),
        test_erlang.LINES["chain"],
    ),
    "java": Call(
        lambda: ["java", "-cp", HOME, "demo.KnownCalls", SECONDS * 1000, "chain"],
        "demo.KnownCalls.chain",
        "demo/KnownCalls.java",
        known_calls.SOURCE.index("        sink = middle(8000);") + 1,
    ),
    "dotnet": Call(
        lambda: dotnet.Dotnet(10).command(HOME / "dotnet_work.dll", SECONDS, "Calls"),
        test_dotnet.TOTAL,
        str(dotnet.SOURCE),
        test_dotnet.LINES["Total"],
    ),
}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("programs")
    for module in (python_stacks, test_node, test_lua, test_php_frames, test_perl, test_ruby):
        shutil.copy(module.KNOWN, directory)
    java.build_programs(directory)
    test_erlang.Erlang("debian", directory)
    dotnet.Dotnet(10).build(dotnet.SOURCE, directory)
    return directory


def install(service, programs, place):
    """Only their user may enter the folder."""
    folder = HOME / "image" if place == "container" else HOME
    service.run("rm", "-rf", HOME)
    service.run("mkdir", "-p", HOME / "empty", folder)
    service.run("cp", "-rT", programs, folder)
    service.run("chown", "-R", "nobody:", HOME)
    service.run("chmod", "-R", "go=", HOME)


def places_of_call(profile, name):
    """Counts its samples by the frame's file and line, and by whether the stack is cut."""
    function, places = CALLS[name].function, Counter()
    for sample in profile.samples:
        if sample.labels.get("service_name") == name and function in sample.names:
            frame = sample.frames[sample.names.index(function)]
            places[frame.file, frame.line, sample.truncated] += sample.values[0]
    return places


def await_samples(service):
    """Pauses each program once it has enough, so that the others get the CPUs."""
    counts, seen, deadline = Counter(), set(), time.monotonic() + PATIENCE
    while waiting := [name for name in CALLS if counts[name] < ENOUGH]:
        states = service.run("systemctl", "is-active", *waiting, check=False).stdout.split()
        assert set(states) == {"active"}, service.run("journalctl", "--lines=40").stdout
        assert time.monotonic() < deadline, (counts, service.log)
        time.sleep(1)
        for path in service.files() - seen:
            seen.add(path)
            profile = decode_profile(path.read_bytes())
            counts.update({name: places_of_call(profile, name).total() for name in waiting})
        if done := [name for name in waiting if counts[name] >= ENOUGH]:
            service.run("systemctl", "kill", "--signal=STOP", *done)


@pytest.fixture(scope="module", params=PLACES)
def profile(request, init, programs, tmp_path_factory):
    """The host's programs run before the service starts, and the containers after it."""
    service, place = Service(init), request.param
    install(service, programs, place)
    settings = dict(cgroup="shop.slice", frequency=199, interval="2s")
    try:
        service.run("systemctl", "start", "shop.slice")
        if place == "container":
            service.start(**settings)
        for name, call in CALLS.items():
            unit = ["systemd-run", "--collect", "--slice=shop", f"--unit={name}"]
            unit += [f"--setenv=HOME={HOME}", "--property=KillSignal=KILL"]
            service.run(*unit, "sh", "-c", PLACES[place].replace("$", "$$"), "-", *call.command())
        if place == "host":
            service.start(**settings)
        await_samples(service)
        stored = tmp_path_factory.mktemp(place) / "stored"
        assert "refused" not in service.finish(stored)
    finally:
        service.run("systemctl", "stop", "shop.slice", "profd")
    return decode_profile(stored.read_bytes())


@pytest.mark.parametrize("name", CALLS)
def test_the_store_has_a_function_with_its_file_and_line(profile, name):
    call, places = CALLS[name], places_of_call(profile, name)
    assert places[call.file, call.line, False] >= 0.9 * max(places.total(), ENOUGH), places
