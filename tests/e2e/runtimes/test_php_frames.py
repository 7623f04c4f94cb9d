"""PHP's functions among the native frames."""

import re
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from python_stacks import PROGRAMS

from support.conda import conda_environment
from support.guest_images import unpacked_root
from support.pprof import read_profile
from support.profd import ROOT, profd
from support.recording import record, recording, samples_in

KNOWN = PROGRAMS / "known_php.php"
LINES = {
    match[1]: number
    for number, line in enumerate(KNOWN.read_text().splitlines(), 1)
    if (match := re.search(r"// @ (\w+)$", line))
}
VERSIONS = ["debian"] + [
    pytest.param(version, marks=pytest.mark.slow) for version in ("7.4", "8.0", "8.1", "8.4", "8.5")
]
CHAIN = ["chain", "Cart::total", "Cart::price", "Cart::{closure}", "spin"]
OUTER = ["{main}", "repeat"]


def prefix_of(version):
    if version == "debian":
        return Path("/usr")
    if version == "8.4":
        packages = ["php8.4-cli", "php8.4-dev", "php8.4-opcache"]
        return unpacked_root("amd64", packages, "trixie") / "usr"
    return conda_environment(f"php{version}", [f"php {version}.*"])


def php_of(version):
    """The start of a command."""
    if version != "8.4":
        return [prefix_of(version) / "bin/php", "-n"]
    # Debian 13's needs the libraries of that release.
    script = 'mount --bind "$0" /usr && exec php8.4 -n "$@"'
    return ["unshare", "--mount", "sh", "-c", script, prefix_of(version)]


def php_frames(sample):
    """Root first, without internal functions."""
    return [frame for frame in reversed(sample.frames) if frame.file.endswith(".php")]


def php_names(sample):
    return [re.sub(r"{closure:.*", "{closure}", frame.name) for frame in php_frames(sample)]


def spinning_in(profile, function):
    found = [s for s in samples_in(profile, function) if "spin" in s.names]
    assert sum(sample.values[0] for sample in found) >= 15
    return found


def check_chain(profile):
    for sample in spinning_in(profile, "chain"):
        assert php_names(sample) == OUTER + CHAIN and not sample.truncated, sample.names
        lines = [frame.line for frame in php_frames(sample)[2:-1]]
        assert lines == [LINES[name] for name in ("chain", "total", "price", "closure")]
        assert {frame.file for frame in php_frames(sample)} == {str(KNOWN)}
        order = ["spin", "zend_call_function", "array_map", "Cart::price", "zend_execute"]
        assert [name for name in sample.names if name in order] == order
        assert "execute_ex" not in sample.names


@pytest.fixture(scope="module", params=VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def profile(version, tmp_path_factory):
    directory = tmp_path_factory.mktemp("php")
    # It naps until profd has met it, however busy the host is.
    works = ["spin", *["nap"] * 4, "chain", "generator", "deep", "too_deep", "reuse"]
    works += ["fiber"] * (version not in ("7.4", "8.0"))
    command = [*php_of(version), KNOWN, 0.15, *works]
    return record(directory, *command, cwd=directory)


def test_a_known_chain_is_exact(profile):
    check_chain(profile)
    spinning = profile.total(where=lambda s: php_names(s)[-1:] == ["spin"])
    on_line = profile.total(where=lambda s: any(f.line == LINES["spin"] for f in php_frames(s)))
    assert on_line >= 0.9 * spinning


def test_a_generator_stands_on_what_resumed_it(profile):
    for sample in spinning_in(profile, "generator"):
        assert php_names(sample) == [*OUTER, "generator", "produce", "spin"]
        assert sample.names[sample.names.index("produce") + 1] == "zend_generator_resume"


def test_a_fiber_has_its_own_frames(profile, version):
    if version in ("7.4", "8.0"):
        assert not profile.total(where=lambda sample: "in_fiber" in sample.names)
        return
    for sample in spinning_in(profile, "in_fiber"):
        assert php_names(sample) == ["in_fiber", "spin"] and not sample.truncated, sample.names


def test_deep_stacks_are_whole_and_deeper_ones_are_marked(profile):
    for sample in spinning_in(profile, "deep"):
        assert php_names(sample) == [*OUTER, "deep", *["descend"] * 601, "spin"]
        assert not sample.truncated
    deeper = [s for s in spinning_in(profile, "descend") if "deep" not in s.names]
    assert deeper
    assert all(sample.truncated and sample.names.count("descend") > 1000 for sample in deeper)


def test_freed_code_does_not_lend_its_name(profile):
    for name in ("Ez", "FY"):
        for sample in samples_in(profile, f"in_{name}", at_least=10):
            included = php_frames(sample)[3]
            assert (included.name, Path(included.file).name) == ("{include}", f"{name}.php")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_compiled_code_has_the_same_frames(version, mode, tmp_path):
    settings = ["enable_cli=1", "jit_buffer_size=16M", "file_update_protection=0", f"jit={mode}"]
    flags = [f"-dopcache.{setting}" for setting in settings] + ["-dzend_extension=opcache"]
    command = [*php_of(version), *flags, KNOWN, 0.5, "spin", "chain"]
    check_chain(record(tmp_path, *command))


def test_later_processes_have_frames_from_their_first_sample(tmp_path):
    script = f"php -n {KNOWN} 0.2 spin; sleep 0.5; for i in 1 2 3 4 5 6; do $0 0.01 chain; done"
    check_chain(record(tmp_path, "sh", "-c", script, f"php -n {KNOWN}"))


def test_a_wait_that_began_earlier_has_frames(tmp_path):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with subprocess.Popen(["php", "-n", KNOWN, "0", "wait"], **pipes) as process:
        process.stdout.readline()
        profile = record(tmp_path, flags=["--off-cpu", "-p", process.pid, "-d", "1500ms"])
    assert any(php_names(s) == [*OUTER, "wait"] and "fgets" in s.names for s in profile.samples)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--off-cpu", "--probe=/lib/x86_64-linux-gnu/libc.so.6:usleep"])
def test_other_kinds_of_profile_have_frames(flag, tmp_path):
    path = tmp_path / "naps.pb.gz"
    profd("record", flag, "-o", path, "--", "php", "-n", KNOWN, 1.5, "nap")
    for sample in samples_in(read_profile(path), "nap"):
        assert php_names(sample) == [*OUTER, "nap"] and not sample.truncated


def test_an_unknown_version_is_named_once_and_counted(tmp_path):
    program = tmp_path / "php"
    shutil.copy(shutil.which("php"), program)
    program.write_bytes(re.sub(rb"(By: PHP/)8\.\d", rb"\g<1>9.9", program.read_bytes()))
    command = ["sh", "-c", "$0 0.1 spin; $0 0.1 spin", f"{program} -n {KNOWN}"]
    messages = profd("record", "-F", 999, "-o", tmp_path / "out.pb.gz", "--", *command).stderr
    assert messages.count("PHP 9.9") == 1 and "lack frames" in messages


@pytest.mark.slow
def test_offsets_agree_with_the_headers(version, tmp_path):
    (main,) = prefix_of(version).glob("include/php/**/main/php.h")
    folders = [main.parent.parent / name for name in ("", "main", "Zend", "TSRM")]
    flags = ["-D_GNU_SOURCE", "-w", *(f"-I{folder}" for folder in [*folders, ROOT / "src"])]
    sources = [PROGRAMS / "php_layout.c", ROOT / "src/runtime/php/layout.c"]
    subprocess.run(["gcc", *flags, *sources, "-o", tmp_path / "compare"], check=True)
    result = subprocess.run([tmp_path / "compare"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@contextmanager
def server(command, port):
    with subprocess.Popen(list(map(str, command)), start_new_session=True) as process:
        try:
            while True:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()


def fpm(directory, port):
    (directory / "conf").write_text(
        f"[global]\nerror_log={directory}/log\n[www]\nlisten=127.0.0.1:{port}\n"
        "pm=static\npm.max_children=3\npm.max_requests=2\n"
    )
    env = {"SCRIPT_FILENAME": str(KNOWN), "REQUEST_METHOD": "GET", "QUERY_STRING": "work=chain"}
    request = [shutil.which("cgi-fcgi"), "-bind", "-connect", f"127.0.0.1:{port}"]
    command = [*Path("/usr/sbin").glob("php-fpm?.?"), "-FRy", directory / "conf"]
    return command, lambda: subprocess.run(request, env=env, check=True, capture_output=True)


def apache(directory, port):
    modules = Path("/usr/lib/apache2/modules")
    (directory / "conf").write_text(
        f"LoadModule mpm_prefork_module {modules}/mod_mpm_prefork.so\n"
        f"LoadModule authz_core_module {modules}/mod_authz_core.so\n"
        f"LoadModule php_module {next(modules.glob('libphp*.so'))}\n"
        f"ServerName localhost\nListen 127.0.0.1:{port}\nPidFile pid\nErrorLog log\n"
        f"DocumentRoot {PROGRAMS}\nSetHandler application/x-httpd-php\nMaxConnectionsPerChild 4\n"
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    command = ["/usr/sbin/apache2", "-DFOREGROUND", "-d", directory, "-f", "conf"]
    return command, lambda: opener.open(f"http://127.0.0.1:{port}/{KNOWN.name}?work=chain").read()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [fpm, apache])
def test_the_workers_of_a_server_have_frames(kind, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command, request = kind(tmp_path, port)
    path = tmp_path / "server.pb.gz"
    with (
        server(command, port) as process,
        recording(path, "-F", 999, "-p", process.pid),
    ):
        for _ in range(60):
            request()
    profile = read_profile(path)
    check_chain(profile)
    named = profile.total(where=lambda sample: "chain" in sample.names)
    assert profile.total(where=lambda sample: "execute_ex" in sample.names) < 0.1 * named
