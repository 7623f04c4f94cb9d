"""Other profilers, at profd's rate. They sample all that runs, so they are for a guest only."""

import gzip
import os
import re
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from always_on.profilers import FREQUENCY, Output, Profiler
from support.cost import all_map_bytes, map_bytes, memory_bytes
from support.procfs import children
from support.profd import wait_until
from support.protobuf import Message

START_TIMEOUT = 600


def launch(host, log, *command):
    assert os.environ.get("PROFD_IN_GUEST"), "a peer would profile this whole host"
    with log.open("w") as output:
        process = host.spawn(*command, stdout=output, stderr=output)
    return process, wait_until(lambda: children(process.pid))[0]


def wait_for(process, log, condition):
    def holds():
        assert process.poll() is None, f"{process.args} has ended:\n{log.read_text()}"
        return condition()

    wait_until(holds, START_TIMEOUT)


class OpenTelemetry(Profiler):
    """Reports to a gRPC server on loopback, which keeps the requests."""

    name = "OpenTelemetry"
    variable = "PROFD_OTEL_PROFILER"

    def __init__(self, host, directory, others):
        import grpc  # only this peer needs it

        self._others, self._requests = others, []
        export = grpc.unary_unary_rpc_method_handler(self._export)
        service = "opentelemetry.proto.collector.profiles.v1development.ProfilesService"
        handler = grpc.method_handlers_generic_handler(service, {"Export": export})
        self._server = grpc.server(ThreadPoolExecutor(1), [handler])
        port = self._server.add_insecure_port("127.0.0.1:0")
        self._server.start()

        # Without error frames it does not tell a cut stack from a whole one.
        flags = [f"-collection-agent=127.0.0.1:{port}", "-disable-tls", "-send-error-frames"]
        flags += [f"-samples-per-second={FREQUENCY}"]
        log = directory / "otel.log"
        process, self.pid = launch(host, log, os.environ[self.variable], *flags)
        wait_for(process, log, lambda: "Attached tracer program" in log.read_text())

    def _export(self, request, _context):
        self._requests.append((time.time_ns(), request))
        return b""

    def memory(self):
        # It holds its unwind tables through other maps, not through descriptors.
        foreign = sum(map_bytes(other.pid) for other in self._others if other is not self)
        return memory_bytes(self.pid) - map_bytes(self.pid) + all_map_bytes() - foreign

    def mark(self):
        return time.time_ns()

    def output(self, first, last):
        wait_until(lambda: self._requests and self._requests[-1][0] > last + 1e9, START_TIMEOUT)
        output = Output(0, 0, None, 0)
        for arrival, request in list(self._requests):
            output.written += len(gzip.compress(request, 6)) if first <= arrival < last else 0
            for times, is_whole in otlp_samples(request):
                count = sum(first <= when < last for when in times)
                output.samples += count
                output.whole += count * is_whole
        return output


def otlp_samples(request):
    """Yields the times of each sample, and whether its stack is whole."""
    root = Message(request)
    dictionary = root.message(2)
    aborts = [a.message(2).string(1) == "abort-marker" for a in dictionary.messages(6)]
    is_abort = [any(aborts[i] for i in place.uints(4)) for place in dictionary.messages(2)]
    is_whole = [not any(is_abort[i] for i in stack.uints(1)) for stack in dictionary.messages(7)]
    for resource_profiles in root.messages(1):
        for profile in resource_profiles.message(2).messages(2):
            for sample in profile.messages(2):
                times = sample.fields[5]
                if times and isinstance(times[0], bytes):
                    times = memoryview(b"".join(times)).cast("Q")
                yield times, is_whole[sample.uint(1)]


class Perf(Profiler):
    """Writes raw stacks to a file, and leaves the unwinding to `perf script`."""

    name = "perf"
    variable = "PROFD_PERF"
    ROOTS = re.compile(r"\b(_start|_dl_start|__libc_start_\w+|start_thread|runtime\.goexit|"
                       r"runtime\.mstart|ret_from_fork|do_exit)\b")  # fmt: skip

    def __init__(self, host, directory, _others):
        self._file, log = directory / "perf.data", directory / "perf.log"
        flags = ["-a", "-e", "cpu-clock:I", "-F", FREQUENCY, "--call-graph", "dwarf", "-k", "mono"]
        flags += ["--no-buildid", "--no-buildid-cache", "-o", self._file]
        self._process, self.pid = launch(host, log, os.environ[self.variable], "record", *flags)
        wait_for(self._process, log, lambda: self._file.exists() and self._file.stat().st_size)

    def mark(self):
        return time.monotonic(), self._file.stat().st_size

    def output(self, first, last):
        os.kill(self.pid, signal.SIGINT)
        self._process.send_signal(signal.SIGCONT)
        self._process.wait()
        command = [os.environ[self.variable], "script", "-i", self._file, "--no-inline"]
        command += ["--time", f"{first[0]:.6f},{last[0]:.6f}", "--show-lost-events"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        text = subprocess.run(
            [*command, "-F", "comm,ip,sym"], capture_output=True, errors="replace", check=True
        ).stdout
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        stacks = [block for block in text.split("\n\n") if "\n\t" in block]
        return Output(
            samples=len(stacks),
            whole=sum(bool(self.ROOTS.search(stack)) for stack in stacks),
            lost=sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", text))),
            written=last[1] - first[1],
            remark=f"unwinding afterwards took {seconds:.1f} CPU seconds more",
        )


PEERS = [OpenTelemetry, Perf]
