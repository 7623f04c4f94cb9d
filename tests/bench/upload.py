"""What uploading costs: libcurl in each process, and the daemon's CPU time and memory.

Usage: /usr/bin/python3 tests/bench/upload.py    (as root)
"""

import contextlib
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "e2e"))

from support.daemon import Daemon, Host
from support.receiver import Receiver, make_certificates, tls_context

STARTS = 200
SERVICES = 10
INTERVALS = 12
# A profile then has as many samples as at the defaults, in a tenth of the time.
SETTINGS = {"interval": "1s", "frequency": 190}
WORK = (
    "import json, re\nwhile True: re.sub(r'\\d+', 'x', json.dumps(sorted(map(str, range(9999)))))"
)


def kibibytes(pid, *fields):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return [int(re.search(rf"^{field}: *(\d+)", text, re.M)[1]) for field in fields]


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_linking(folder, *flags):
    source = "#include <unistd.h>\nint main(void) { char c; write(1, &c, 1); read(0, &c, 1); }"
    program = folder / "empty"
    command = ["gcc", "-xc", "-", "-w", "-o", program, "-Wl,-z,now,--no-as-needed", *flags]
    subprocess.run(command, input=source, text=True, check=True)
    before = children_cpu()
    for _ in range(STARTS):
        subprocess.run(program, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    start = (children_cpu() - before) / STARTS
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.read(1)
        dirty, resident = kibibytes(process.pid, "Anonymous", "Rss")
    print(
        f"empty program {' '.join(flags):7} {start * 1e3:5.1f} ms, {dirty}K dirty, {resident}K RSS"
    )


def upload_nanoseconds(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        if "upload" in (task / "comm").read_text():
            return int((task / "schedstat").read_text().split()[0])
    return 0


def measure_daemon(folder, name, **settings):
    folder.mkdir()
    with Host() as host:
        for service in range(SERVICES):
            program = folder / f"service-{chr(ord('a') + service)}"
            program.write_bytes(Path(sys.executable).read_bytes())
            program.chmod(0o755)
            host.spawn(program, "-Ic", WORK)
        daemon = Daemon(host, folder, **SETTINGS, **settings)
        daemon.wait_for_intervals(3)
        start, before = upload_nanoseconds(daemon.pid), daemon.metrics()
        daemon.wait_for_intervals(INTERVALS)
        cpu, after = upload_nanoseconds(daemon.pid) - start, daemon.metrics()
        dirty, shared, resident = kibibytes(daemon.pid, "Anonymous", "Pss", "Rss")
        daemon.stop()
        series = len({sample.labels["service_name"] for sample in daemon.profiles()[-2].samples})
    keys = 'uploads_total{result="delivered"}', "upload_sent_bytes_total"
    uploads, sent = (after[key] - before[key] for key in keys)
    line = f"{name:16} {dirty}K dirty, {shared}K PSS, {resident}K RSS"
    if uploads:
        line += f"; each of {uploads:.0f} uploads of {series} series:"
        line += f" {cpu / uploads / 1e6:.2f} ms, {sent / uploads / 1024:.1f}K"
    print(line, flush=True)


def main():
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        measure_linking(folder)
        measure_linking(folder, "-lcurl")
        make_certificates(folder)
        # As many certificates to load as for a public backend.
        system = Path("/etc/ssl/certs/ca-certificates.crt").read_text()
        (folder / "all.crt").write_text(system + (folder / "ca.crt").read_text())
        plain = stack.enter_context(Receiver().start())
        secure = stack.enter_context(Receiver(tls_context(folder)).start())
        measure_daemon(folder / "none", "no upload")
        for protocol in ("http", "pyroscope", "parca", "otlp"):
            measure_daemon(folder / protocol, protocol, upload=plain.url, protocol=protocol)
        measure_daemon(
            folder / "tls", "pyroscope, TLS", upload=secure.url, ca_file=folder / "all.crt"
        )


if __name__ == "__main__":
    main()
