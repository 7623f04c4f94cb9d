"""The functions of Lua 5.4 and LuaJIT among the native frames."""

import re
import shutil
import socket
import subprocess
import urllib.request
from collections import defaultdict

import pytest
from python_stacks import PROGRAMS

from support.conda import conda_environment
from support.daemon import Daemon, Host
from support.pprof import read_profile
from support.profd import OWN_PID_NAMESPACE, ROOT, profd, wait_until
from support.recording import record, recording

KNOWN = PROGRAMS / "known_lua.lua"
TEXT = KNOWN.read_text().splitlines()
LINES = {m[1]: n for n, line in enumerate(TEXT, 1) if (m := re.search(r"-- @ (\w+)$", line))}
# Each function by its first line, with the name that the source gives it.
DEFINED = {
    number: match[1] or "closure"
    for number, line in enumerate(TEXT, 1)
    if (match := re.search(r"function ?(?:\w+[.:])?(\w*)\(", line))
} | {0: "main"}
OUTER = ["main", "keep_at"]
CHAIN = ["chain", "checkout", "total", "price", "closure", "spin"]
BOTH = ["lua5.4", "luajit"]
CONDA = {"5.4.6": "lua 5.4.6.*", "5.4.8": "lua 5.4.8.*", "openresty": "luajit-openresty"}


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def command_of(version):
    if version not in CONDA:
        return version.split()
    prefix = conda_environment(f"lua-{version}", [CONDA[version]])
    return [prefix / ("bin/luajit" if version == "openresty" else "bin/lua")]


def lua_frames(sample):
    """Root first."""
    return [frame for frame in reversed(sample.frames) if frame.name.endswith(">")]


def first_line(frame):
    return int(re.search(r"(?::(\d+))?>$", frame.name)[1] or 0)


def functions(sample):
    return [DEFINED[first_line(f)] for f in lua_frames(sample) if f.file == str(KNOWN)]


def shown(frame):
    return frame.name.partition(" <")[0]


def count(samples):
    return sum(sample.values[0] for sample in samples)


def having(samples, *wanted, at_least=10):
    found = [sample for sample in samples if set(wanted) <= set(functions(sample))]
    assert count(found) >= at_least, wanted
    return found


def check_chain(samples):
    for sample in having(samples, "chain", "spin"):
        assert functions(sample) == OUTER + CHAIN and not sample.truncated, sample.names
        frames = lua_frames(sample)
        assert [frame.line for frame in frames[2:-1]] == [LINES[name] for name in CHAIN[:-1]]
        assert frames[0].line == LINES["main"]
        assert [shown(frame) for frame in frames[3:6]] == ["checkout", "total", "price"]
        # string.gsub() is C, and calls the closure.
        between = sample.frames[sample.frames.index(frames[6]) : sample.frames.index(frames[5])]
        assert len(between) > 1


@pytest.fixture(scope="module", params=BOTH + slow("luajit -joff", *CONDA))
def version(request):
    return request.param


@pytest.fixture(scope="module")
def samples(version, tmp_path_factory):
    # The first work passes the time until profd knows the interpreter.
    works = ["busy", "chain", "coroutines", "event", "aliases", "deep", "inlined", "busy", "reuse"]
    works += ["edit"]
    directory = tmp_path_factory.mktemp("lua")
    return record(directory, *command_of(version), KNOWN, 0.12, *works, frequency=1999).samples


def test_a_known_chain_is_exact(samples):
    check_chain(samples)
    spinning = having(samples, "spin")
    on_line = [sample for sample in spinning if lua_frames(sample)[-1].line == LINES["spin"]]
    assert count(on_line) >= 0.9 * count(spinning)
    assert {lua_frames(sample)[0].name for sample in spinning} == {"main chunk <known_lua.lua>"}


def test_nearly_all_stacks_are_whole(samples):
    assert count(s for s in samples if s.truncated) <= 0.02 * count(samples)


def test_a_coroutine_stands_on_what_resumed_it(samples):
    resumed = [*OUTER, "coroutines", "outer", "guarded"]
    having(samples, "inner")
    for sample in having(samples, "guarded", "spin"):
        assert functions(sample) in ([*resumed, "spin"], [*resumed, "inner", "spin"])
        if "lua_resume" in sample.names:
            outer = sample.frames.index(lua_frames(sample)[3])
            assert sample.names[outer:].count("lua_resume") == 1


def test_a_metamethod_stands_on_the_line_that_needs_it(samples):
    for sample in having(samples, "lookup", "spin"):
        assert functions(sample) == [*OUTER, "event", "lookup", "spin"]
        assert lua_frames(sample)[2].line == LINES["event"]


def test_each_function_has_one_name_and_never_that_of_another(samples):
    names = defaultdict(set)
    for sample in samples:
        for frame in lua_frames(sample):
            if frame.file == str(KNOWN):
                names[DEFINED[first_line(frame)]].add(shown(frame))
    aliases = {"main": "main chunk", "lookup": "__index", "target": "callback"}
    aliases |= {"with_old": "run", "with_new": "run"}
    for function, found in names.items():
        assert len(found) == 1 and found <= {function, "function", aliases.get(function)}, function
    assert names["unnamed"] == {"function"} and names["target"] != {"function"}
    assert names["spin"] == {"spin"} and names["keep_at"] == {"keep_at"}


def test_a_deep_stack_is_whole(samples):
    for sample in having(samples, "deep", "spin"):
        assert functions(sample) == [*OUTER, "deep", *["descend"] * 301, "spin"]


def test_a_function_that_a_trace_has_inlined_has_its_frame(samples):
    for sample in having(samples, "left"):
        assert functions(sample) == [*OUTER, "inlined", "middle", "left"]
        assert [f.line for f in lua_frames(sample)[2:4]] == [LINES["inlined"], LINES["middle"]]


def test_a_sample_between_two_frames_has_no_wrong_one(samples):
    callees = {
        "busy": {"call_ping", "call_pong", "fibonacci"},
        "call_ping": {"ping"},
        "call_pong": {"pong"},
        "fibonacci": {"fibonacci"},
    }
    for sample in having(samples, "busy", at_least=5):
        calls = functions(sample)
        assert calls[:3] == [*OUTER, "busy"] and len(calls) <= 6, calls
        assert all(b in callees[a] for a, b in zip(calls[2:], calls[3:], strict=False)), calls


def test_freed_code_does_not_lend_its_name(samples):
    for name in ("Ez", "FY"):
        for sample in having(samples, f"in_{name}", "spin"):
            loaded = lua_frames(sample)[-2]
            assert shown(loaded) == name and loaded.file in ("chunk", f"{name}/chunk.lua")


def test_an_edited_file_does_not_keep_its_old_names(samples):
    for name in ("old", "new"):
        loaded = [lua_frames(sample)[-2] for sample in having(samples, f"with_{name}", "spin")]
        assert {frame.file for frame in loaded} == {"edited.lua"}
        assert set(map(shown, loaded)) - {"function"} == {name}


@pytest.mark.slow
@pytest.mark.parametrize("program", BOTH)
def test_a_stack_that_is_too_deep_is_marked(program, tmp_path):
    found = having(record(tmp_path, program, KNOWN, 0.2, "too_deep").samples, "spin")
    assert all(sample.truncated and len(lua_frames(sample)) > 900 for sample in found)


@pytest.mark.parametrize("linking", ["static", *slow("shared", "fixed", "whole")])
@pytest.mark.parametrize(("folder", "name"), [("lua5.4", "lua5.4"), ("luajit-2.1", "luajit-5.1")])
def test_a_stripped_host_resumes_a_coroutine_on_a_thread(folder, name, linking, tmp_path):
    archive = [f"-l:lib{name}.a", "-Wl,--gc-sections"]
    flags = {
        "shared": [f"-l{name}"],
        "static": archive,
        "fixed": ["-no-pie", *archive],
        "whole": ["-static", *archive],
    }[linking]
    command = ["gcc", "-s", f"-I/usr/include/{folder}", PROGRAMS / "lua_host.c", *flags, "-lm"]
    subprocess.run([*command, "-o", tmp_path / "host"], check=True, capture_output=True)
    check_chain(record(tmp_path, tmp_path / "host", KNOWN, 0.3, "chain").samples)


@pytest.mark.parametrize("version", ["5.3", *slow("5.1")])
def test_another_version_is_named_once_and_counted(version, tmp_path):
    command = ["sh", "-c", "$0 0.1 chain; $0 0.1 chain", f"lua{version} {KNOWN}"]
    messages = profd("record", "-F", 999, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    assert messages.count(f"is Lua {version}") == 1 and "lack frames" in messages


@pytest.mark.slow
@pytest.mark.parametrize("program", BOTH)
def test_later_processes_have_frames_from_their_first_sample(program, tmp_path):
    script = "$0 0.2 event; sleep 0.5; for i in 1 2 3 4 5 6; do $0 0.01 chain; done"
    check_chain(record(tmp_path, "sh", "-c", script, f"{program} {KNOWN}").samples)


@pytest.mark.slow
@pytest.mark.parametrize("program", BOTH)
def test_an_interpreter_that_only_a_container_has(program, tmp_path):
    (tmp_path / "app").mkdir()
    script = f"mount -t tmpfs app app; cp {shutil.which(program)} app/server; "
    script += f"app/server {KNOWN} 0.3 chain; :"
    check_chain(record(tmp_path, *OWN_PID_NAMESPACE, "sh", "-c", script, cwd=tmp_path).samples)


@pytest.mark.slow
@pytest.mark.own_daemon
@pytest.mark.parametrize("program", BOTH)
def test_the_daemon_has_frames(program, tmp_path):
    with Host() as host:
        daemon = Daemon(host, tmp_path)
        host.run(program, KNOWN, 1, "chain")
        daemon.stop()
        check_chain([sample for profile in daemon.profiles() for sample in profile.samples])


@pytest.mark.slow
@pytest.mark.parametrize("program", BOTH)
def test_a_wait_that_began_earlier_has_frames(program, tmp_path):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen([program, KNOWN, "0", "wait"], **pipes) as process:
        process.stdout.readline()
        profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", "1500ms"])
    assert any(functions(sample) == [*OUTER, "wait"] for sample in profile.samples)


@pytest.mark.slow
@pytest.mark.parametrize("program", BOTH)
def test_a_probe_has_frames(program, tmp_path):
    path, probe = tmp_path / "opens.pb.gz", "--probe=/lib/x86_64-linux-gnu/libc.so.6:fclose"
    profd("record", probe, "-o", path, "--", program, KNOWN, 0.5, "open")
    for sample in having(read_profile(path).samples, "open"):
        assert functions(sample) == [*OUTER, "open"] and not sample.truncated


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo to fetch the sources")
@pytest.mark.parametrize(
    ("crate", "header"),
    [('lua-src = "=547.0.0"', "lua-5.4*/lstate.h"), ('luajit-src = "=210.5.12"', "*/src/lj_obj.h")],
)
def test_offsets_agree_with_the_headers(crate, header, tmp_path):
    """No distribution has the inner headers, but these crates hold the sources."""
    package = '[package]\nname = "sources"\nversion = "0.0.0"\n[lib]\npath = "none.rs"\n'
    (tmp_path / "Cargo.toml").write_text(f"{package}[dependencies]\n{crate}\n")
    subprocess.run(
        ["cargo", "vendor", "--quiet", "--respect-source-config"], cwd=tmp_path, check=True
    )
    (found,) = tmp_path.glob(f"vendor/*/{header}")
    flags = ["-D_GNU_SOURCE", "-fsyntax-only", "-w", f"-I{found.parent}", f"-I{ROOT}/src"]
    subprocess.run(["gcc", *flags, PROGRAMS / "lua_layout.c"], check=True)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """Unpacked, since nginx's module needs a LuaJIT that would replace the installed one."""
    root = tmp_path_factory.mktemp("hosts")
    packages = """nginx libnginx-mod-http-lua libnginx-mod-http-ndk lua-resty-core libpcre3
        lua-resty-lrucache libluajit2-5.1-2 neovim libmsgpackc2 libtermkey1 libtree-sitter0
        libunibilium4 libuv1 libvterm0 lua-luv neovim-runtime"""
    subprocess.run(["apt-get", "download", *packages.split()], cwd=root, check=True)
    for package in root.glob("*.deb"):
        subprocess.run(["dpkg", "-x", package, root], check=True)
    libraries = f"LD_LIBRARY_PATH={root}/usr/lib/x86_64-linux-gnu:{root}/lib/x86_64-linux-gnu"
    return root, ["env", libraries, f"LUA_PATH={root}/usr/share/lua/5.1/?.lua"]


@pytest.mark.slow
def test_neovim_has_frames(hosts, tmp_path):
    root, env = hosts
    code = f"lua arg = {{0.5, 'chain'}}; dofile('{KNOWN}')"
    env = [*env, f"VIMRUNTIME={root}/usr/share/nvim/runtime", f"HOME={tmp_path}"]
    command = [*env, root / "usr/bin/nvim", "--clean", "--headless", "-c", code, "-c", "quit"]
    found = having(record(tmp_path, *command).samples, "chain", "spin", at_least=300)
    assert all(functions(s) == OUTER + CHAIN and not s.truncated for s in found)


@pytest.mark.slow
def test_the_workers_of_nginx_have_frames(hosts, tmp_path):
    root, env = hosts
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "conf").write_text(f"""
        load_module {root}/usr/lib/nginx/modules/ndk_http_module.so;
        load_module {root}/usr/lib/nginx/modules/ngx_http_lua_module.so;
        daemon off; user root; worker_processes 2; pid pid; events {{}}
        http {{ access_log off; {"".join(f"{name}_temp_path temp;" for name in folders)}
            server {{ listen 127.0.0.1:{port}; location / {{ content_by_lua_block {{
                ngx.sleep(0.001)
                arg = {{ 0.05, "chain", "coroutines" }}
                assert(loadfile("{KNOWN}"))()
                ngx.say("done")
        }} }} }} }}""")
    command = [*env, root / "usr/sbin/nginx", "-e", "stderr", "-p", tmp_path, "-c", "conf"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    path = tmp_path / "nginx.pb.gz"
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: (tmp_path / "pid").exists())
            with recording(path, "-F", 999, "-p", server.pid):
                for _ in range(10):
                    assert opener.open(f"http://127.0.0.1:{port}/").read() == b"done\n"
        finally:
            server.terminate()
    found = read_profile(path).samples
    having(found, "inner", "spin", at_least=100)
    for sample in having(found, "chain", "spin", at_least=300):
        assert functions(sample) == OUTER + CHAIN and not sample.truncated
        assert lua_frames(sample)[0].file.startswith("content_by_lua")
