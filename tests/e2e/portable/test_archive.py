"""The archive, run from where it was unpacked, in roots that have none of the build's libraries."""

import functools
import os
import re
import shutil
import socket
import subprocess
import sysconfig
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from support import procfs
from support.daemon import BEARER, Daemon
from support.names import Binary, split_debug
from support.portable import pack
from support.pprof import decode_profile
from support.profd import wait_until
from support.receiver import Receiver, make_certificates, tls_context
from support.recording import from_frame, samples_in

FEDORA_TRUST = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
TRUST_STORES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"]
NSSWITCH = """\
passwd: sss compat systemd
group: files [SUCCESS=merge] sss [SUCCESS=merge] systemd
hosts: files myhostname resolve [!UNAVAIL=return] dns
"""
# With these, neither library could make a connection.
OPENSSL_SETTINGS = """\
openssl_conf = start
[start]
alg_section = algorithms
[algorithms]
default_properties = fips=yes
"""
GNUTLS_SETTINGS = "[overrides]\ndisabled-version = tls1.2\ndisabled-version = tls1.3\n"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    make_certificates(folder)
    return folder


@pytest.fixture
def program(root, unpacked, compiled, certificates, spawn):
    """A link to profd, on a host whose settings would lead its own libraries astray."""
    foreign = compiled("foreign_library.c", "-shared", "-fPIC").read_bytes()
    libraries = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
    for name in ("libnss_sss.so.2", "libnss_resolve.so.2", "libcurl.so.4"):
        root.write(f"{libraries}/{name}", foreign)
    # Debian's own programs would heed it.
    if root.file("/bin/busybox").exists():
        root.write("/etc/ld.so.preload", f"{libraries}/libcurl.so.4\n")
    root.write("/etc/nsswitch.conf", NSSWITCH)
    root.file("/usr/lib/ssl/openssl.cnf").unlink(missing_ok=True)
    root.write("/usr/lib/ssl/openssl.cnf", OPENSSL_SETTINGS)
    root.write("/etc/gnutls/config", GNUTLS_SETTINGS)
    root.write(FEDORA_TRUST, (certificates / "ca.crt").read_text())

    address = "127.53.{}.{}".format(*divmod(os.getpid() % 65536, 256))
    flags = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --bind-interfaces --local=/#/"
    flags += f" --listen-address={address} --host-record=backend.test,127.0.0.1"
    spawn("/usr/sbin/dnsmasq", *flags.split())
    wait_until(lambda: f"{socket.inet_aton(address)[::-1].hex()}:0035" in udp_sockets())
    root.write("/etc/resolv.conf", f"nameserver {address}\n")

    root.file("/bin/profd").symlink_to(unpacked / "bin/profd")
    return "/bin/profd"


def udp_sockets():
    return Path("/proc/net/udp").read_text().lower()


@pytest.fixture
def backend(certificates):
    with Receiver(tls_context(certificates)).start() as receiver:
        receiver.url = receiver.url.replace("127.0.0.1", "backend.test")
        yield receiver


def mapped_code(pid):
    return set(re.findall(r" ..x. .*? (/.*)", procfs.read(f"/proc/{pid}/maps")))


def test_it_has_the_header_for_trace_context(unpacked):
    assert "profd_set_span" in (unpacked / "share/include/profd/context.h").read_text()


def test_it_is_small_and_has_the_licence_and_source_of_each_library(archive, unpacked):
    assert archive.stat().st_size <= 15 * 2**20
    listed = dict(
        re.findall(r"^(\S+) (\S+=\S+)$", (unpacked / "licenses/README").read_text(), re.M)
    )
    assert listed["libc6"].startswith("glibc=2.") and "libiberty-dev" in listed
    assert all((unpacked / "licenses" / package).stat().st_size for package in listed)
    files = subprocess.check_output(["dpkg-query", "--listfiles", *listed], text=True)
    names = {os.path.basename(path) for path in files.splitlines()}
    assert {library.name for library in unpacked.glob("lib/lib*")} - names == {"libprofd-heap.so"}


def test_the_daemon_stores_serves_and_uploads_over_tls(
    root, program, unpacked, work, backend, tmp_path
):
    daemon = Daemon(root, tmp_path, program=program, env={"no_proxy": "*"}, upload=backend.url)
    root.spawn(work, 60000)

    def uploaded():
        return [s for one in backend.series for s in one.profile.samples if "first" in s.names]

    for sample in daemon.wait_for(uploaded) + daemon.wait_for(lambda: daemon.samples("first")):
        assert from_frame(sample, "first")[:3] == ["first", "run", "main"]
        assert sample.names[-1] == "_start"
    assert daemon.get("/healthz").status == 200
    # The page's numbers come from one more process.
    daemon.wait_for(lambda: b"first" in daemon.get("/api/graph", BEARER).body)

    assert procfs.read(f"/proc/{daemon.pid}/comm") == "profd\n"
    command = procfs.read(f"/proc/{daemon.pid}/cmdline")
    assert command == f"{program}\0run\0--config\0{daemon.config}\0"
    code = {path for pid in procfs.family(daemon.pid) for path in mapped_code(pid)}
    assert any("libcurl" in path for path in code)
    assert [path for path in code if str(unpacked) not in path] == []
    daemon.stop()
    assert "ld.so" not in daemon.log


def test_a_probe_counts_calls_of_another_users_command(root, program, work, tmp_path):
    root.write("/etc/passwd", "ann:x:1234:1234::/home/ann:/bin/sh\n")
    root.write("/etc/group", "ann:x:1234:\n")
    shutil.copy(work, root.file("/bin/work"))
    flags = ["--probe", "/bin/work:first", "--user", "ann", "-o", tmp_path / "profile"]
    script = "id -u; env; work 1; work 1; work 1"
    output = root.output(program, "record", *flags, "--", "sh", "-c", script, LD_BIND_NOW="1")
    assert re.search("^1234$", output, re.M)
    assert re.findall(r"^(?:LD|GCONV|GLIBC|OPENSSL|SSL)_.*", output, re.M) == ["LD_BIND_NOW=1"]
    assert decode_profile((tmp_path / "profile").read_bytes()).total() == 3


def test_a_command_gets_the_archives_heap_sampler(root, unpacked, tmp_path):
    flags = ["--heap", "-o", tmp_path / "profile"]
    root.write("/bin/script", "#!/bin/sh\necho $LD_PRELOAD\n")
    root.file("/bin/script").chmod(0o755)
    arguments = ["record", *flags, "--", "/bin/script"]
    assert "without spaces" in root.output(unpacked / "bin/profd", *arguments, status=1)
    shutil.copytree(unpacked, root.file("/opt/profd"))
    output = root.output("/opt/profd/bin/profd", *arguments)
    assert output.startswith("/opt/profd/lib/libprofd-heap.so\n")


def test_settings_in_utf16_are_read(root, program):
    root.write("/etc/profd/profd.conf", "frequency = 49\n".encode("utf-16"))
    assert "frequency = 49\n" in root.output(program, "run", "--check")


@pytest.mark.slow
def test_it_trusts_what_the_host_trusts_and_else_mozillas_list(
    root, program, work, backend, certificates, tmp_path
):
    root.output(program, "record", "-o", tmp_path / "profile", "--", work, 200)
    upload = [program, "upload", tmp_path / "profile", "--upload", backend.url]
    root.file(FEDORA_TRUST).unlink()
    assert "local issuer" in root.output(*upload, status=1)
    for store in TRUST_STORES:
        root.write(store, (certificates / "ca.crt").read_text())
        root.output(*upload)
        root.file(store).unlink()


@pytest.mark.slow
def test_debug_files_come_from_debuginfod_over_tls(root, program, compiled, certificates, tmp_path):
    whole = Binary(compiled("inlined.c", "-g", "-static"))
    stripped, debug = split_debug(whole.path, tmp_path, link=False)
    served = tmp_path / f"served/buildid/{whole.build_id}/debuginfo"
    served.parent.mkdir(parents=True)
    debug.rename(served)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket = tls_context(certificates).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = ["--debuginfod", f"https://backend.test:{server.server_port}", "-F", 999]
        flags += ["--symbols", "full", "-o", tmp_path / "profile"]
        root.output(program, "record", *flags, "--", stripped.path, 200, HOME=str(tmp_path))
        server.shutdown()
    samples_in(decode_profile((tmp_path / "profile").read_bytes()), "middle")


@pytest.mark.slow
def test_times_are_in_the_hosts_zone(root, program, work, tmp_path):
    root.write("/etc/localtime", Path("/usr/share/zoneinfo/Asia/Tokyo").read_bytes())
    root.output(program, "record", "-o", tmp_path / "profile", "--", work, 200)
    assert " JST\n" in root.output(program, "report", tmp_path / "profile")


@pytest.mark.slow
def test_its_own_stacks_are_whole(root, program, tmp_path):
    script = f"for i in $(seq 100); do {program} --version; done >/dev/null"
    root.output(program, "record", "-F", 999, "-o", tmp_path / "profile", "--", "sh", "-c", script)
    profile = decode_profile((tmp_path / "profile").read_bytes())
    own = [sample for sample in profile.samples if sample.labels["comm"] == "profd"]
    assert {os.path.basename(s.labels["exe"]) for s in own if "main" in s.names} <= {"profd"}
    total = sum(sample.values[0] for sample in own)
    assert total > 50
    assert sum(sample.values[0] for sample in own if sample.truncated) <= 0.05 * total


@pytest.mark.slow
def test_the_launcher_says_why_it_cannot_run(unpacked, tmp_path):
    def complaint(folder, **options):
        result = subprocess.run([folder / "bin/profd"], capture_output=True, text=True, **options)
        assert result.returncode == 126
        return result.stderr

    copy = shutil.copytree(unpacked, tmp_path / "a:b")
    assert "colon" in complaint(copy)
    copy = copy.rename(tmp_path / "plain")
    os.truncate(copy / "lib/ld.so", 100)
    assert "cannot load" in complaint(copy)
    (copy / "lib/guard.so").unlink()
    assert "guard.so" in complaint(copy)
    os.chown(copy / "bin/profd", 1234, 1234)
    (copy / "bin/profd").chmod(0o4755)
    assert "set-user-ID" in complaint(copy)


@pytest.mark.slow
def test_packing_again_gives_the_same_bytes(archive, tmp_path):
    assert pack(tmp_path).read_bytes() == archive.read_bytes()
