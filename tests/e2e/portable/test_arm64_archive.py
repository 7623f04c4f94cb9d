"""The cross-built archive, installed in an arm64 guest's root that holds only busybox."""

import shutil
import subprocess

import pytest

from support import guest_images
from support.arm64 import sysroot
from support.guest import run_in_guest
from support.pprof import read_profile
from support.profd import ROOT
from support.receiver import make_certificates
from support.recording import from_frame, samples_in

pytestmark = pytest.mark.slow

# The server runs outside the bare root, and keeps the last profile that it is sent.
SERVER = """
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        open("uploaded.pb.gz", "wb").write(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204), self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 8443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.crt", "server.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
open("ready", "w").close()
server.serve_forever()
"""
SCRIPT = """
./busybox ip link set lo up
python3 server.py &
mkdir -p /tmp/bare/{bin,dev,etc/ssl,proc,sys,shared}
for path in dev proc sys; do mount --rbind /$path /tmp/bare/$path; done
mount --bind . /tmp/bare/shared
cp busybox work /tmp/bare/bin; cp ca.crt /tmp/bare/etc/ssl/cert.pem
echo 127.0.0.1 backend.test >/tmp/bare/etc/hosts
chroot /tmp/bare /bin/busybox --install -s /bin
until [ -e ready ]; do sleep 1; done
chroot /tmp/bare sh -exc '
    tar -xzf /shared/profd-*.tar.gz; profd-*/install; cd /shared; PATH=/usr/local/bin:/bin
    profd record -o recorded.pb.gz -- work 1000
    profd upload recorded.pb.gz --protocol http --upload https://backend.test:8443/
    profd record --probe /bin/work:first -o probed.pb.gz -- work 1 /bin/work 1
    profd run --listen 127.0.0.1:9466 --dir /store --min-free 0 &
    until wget -q -O metrics http://127.0.0.1:9466/metrics; do sleep 1; kill -0 $!; done'
"""


def test_it_records_uploads_probes_and_serves(tmp_path):
    subprocess.run([ROOT / "scripts/build-archive", "--arch", "arm64", tmp_path], check=True)
    (archive,) = tmp_path.glob("*.tar.gz")
    assert archive.stat().st_size <= 15 * 2**20
    root = sysroot()
    compiler = ["aarch64-linux-gnu-gcc", f"--sysroot={root}", "-O2", "-static", "-DNAME=first"]
    source = ROOT / "tests/e2e/programs/record/named.c"
    subprocess.run([*compiler, source, "-o", tmp_path / "work"], check=True)
    shutil.copy(guest_images.kernel("6.1", "arm64") / "initramfs/busybox", tmp_path)
    make_certificates(tmp_path)
    (tmp_path / "server.py").write_text(SERVER)
    run_in_guest(SCRIPT, tmp_path, arch="arm64", root=root, cpus=1, timeout=1800)

    for sample in samples_in(read_profile(tmp_path / "uploaded.pb.gz"), "first"):
        assert from_frame(sample, "first")[:3] == ["first", "run", "main"] and not sample.truncated
    assert read_profile(tmp_path / "probed.pb.gz").total() == 2
    assert "profd_store_written_total" in (tmp_path / "metrics").read_text()
