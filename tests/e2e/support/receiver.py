"""A server on loopback that decodes uploads of every protocol, and fails when told to."""

import gzip
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass, field
from email.message import Message as Headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.pprof import Frame, Mapping, Profile, Sample, decode_profile
from support.protobuf import Message

ROUTES = {
    "pyroscope": "/push.v1.PusherService/Push",
    "parca": "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
    "otlp": "/v1development/profiles",
}


@dataclass
class Series:
    labels: dict[str, str | int]
    profile: Profile
    size: int = 0  # of the pprof, uncompressed


def pprof_series(labels, payloads):
    """Gives a series for each payload."""
    pairs = [(label.string(1), label.string(2)) for label in labels]
    assert len(dict(pairs)) == len(pairs), f"a label comes twice: {pairs}"
    pprofs = (gzip.decompress(payload.bytes(1)) for payload in payloads)
    return [Series(dict(pairs), decode_profile(pprof), len(pprof)) for pprof in pprofs]


def decode_pyroscope(request):
    assert request.headers["Content-Type"] == "application/proto"
    series = Message(request.body).messages(1)
    return [each for s in series for each in pprof_series(s.messages(1), s.messages(2))]


def decode_parca(request):
    assert request.headers["Content-Type"] == "application/grpc-web+proto"
    assert request.body[:5] == grpc_frame(0, request.body[5:])[:5]
    series = Message(request.body[5:]).messages(2)
    return [each for s in series for each in pprof_series(s.message(1).messages(1), s.messages(2))]


def otlp_stacks(dictionary):
    strings = dictionary.strings(5)
    for table in (1, 2, 3, 5, 6, 7):
        assert dictionary.fields[table][0] == b"", f"entry 0 of table {table} is not empty"
    attributes = [(strings[a.uint(1)], a.message(2).string(1)) for a in dictionary.messages(6)]

    def mapping_of(index, m):
        build_id = dict(attributes[i] for i in m.uints(5)).get("process.executable.build_id.gnu")
        place = map(m.uint, (1, 2, 3))
        return Mapping(index, *place, strings[m.uint(4)], build_id or "", *[False] * 4)

    mappings = [mapping_of(*m) if m[0] else None for m in enumerate(dictionary.messages(1))]
    names = [strings[function.uint(1)] for function in dictionary.messages(3)]
    locations = [
        [
            Frame(place.uint(2), mappings[place.uint(1)], names[line.uint(1)], line=line.int(2))
            for line in place.messages(3)
        ]
        for place in dictionary.messages(2)
    ]
    return [[f for i in stack.uints(1) for f in locations[i]] for stack in dictionary.messages(7)]


def decode_otlp(request):
    """Gives a series for each sample type of each resource."""
    assert request.headers["Content-Type"] == "application/x-protobuf"
    assert request.headers["Content-Encoding"] == "gzip"
    root = Message(gzip.decompress(request.body))
    strings, stacks = root.message(2).strings(5), otlp_stacks(root.message(2))

    def value_type(message):
        return strings[message.uint(1)], strings[message.uint(2)]

    def labels_of(link):
        ids = {"trace_id": link.bytes(1), "span_id": link.bytes(2)}
        assert [len(id) for id in ids.values()] == [16, 8]
        return {key: id.hex() for key, id in ids.items() if any(id)}

    links = [labels_of(link) for link in root.message(2).messages(4)]

    def profile_of(p):
        samples = [Sample(s.ints(4), links[s.uint(3)], stacks[s.uint(1)]) for s in p.messages(2)]
        types = [value_type(p.message(1))], value_type(p.message(5))
        return Profile(*types, p.int(6), p.uint(3), p.uint(4), [], [], samples)

    series = []
    for resource in root.messages(1):
        values = {pair.string(1): pair.message(2) for pair in resource.message(1).messages(1)}
        labels = {key: value.string(1) or value.int(3) for key, value in values.items()}
        series += [Series(labels, profile_of(p)) for p in resource.message(2).messages(2)]
    return series


def grpc_frame(flags, payload):
    return bytes([flags]) + len(payload).to_bytes(4, "big") + payload


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


HANG = Answer(0)


@dataclass
class Request:
    path: str
    headers: Headers
    body: bytes
    time: float
    client_port: int
    is_accepted: bool = False

    @property
    def protocol(self):
        path = self.path.partition("?")[0]
        return next((name for name, route in ROUTES.items() if path.endswith(route)), "http")

    @property
    def series(self):
        if self.protocol == "http":
            return [Series({}, decode_profile(self.body))]
        decoders = {"pyroscope": decode_pyroscope, "parca": decode_parca, "otlp": decode_otlp}
        return decoders[self.protocol](self)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        receiver, size = self.server, int(self.headers["Content-Length"])
        body = self.rfile.read(size)
        if len(body) < size:  # the sender was killed
            self.close_connection = True
            return
        request = Request(self.path, self.headers, body, time.monotonic(), self.client_address[1])
        answer = receiver.script.pop(0) if receiver.script else receiver.decide(request)
        request.is_accepted = answer is None
        receiver.requests.append(request)
        if answer is HANG:
            self.rfile.read()
            self.close_connection = True
            return
        if answer is None:
            grpc_ok = grpc_frame(0, b"") + grpc_frame(0x80, b"grpc-status: 0\r\n")
            answer = Answer(body=grpc_ok if request.protocol == "parca" else b"")
            if request.protocol != "http":
                answer.headers["Content-Type"] = self.headers["Content-Type"]
        self.send_response(answer.status)
        for name, value in {**answer.headers, "Content-Length": len(answer.body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *arguments):
        pass


class Receiver(ThreadingHTTPServer):
    """Answers from `script` while that lasts, then by `decide(request)`. None accepts.

    Until `start()` it holds its port and refuses connections, like a server that is down.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.tls = tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.requests = []
        self.script = []
        self.decide = lambda request: None
        self.thread = threading.Thread(target=self.serve_forever, args=(0.01,))

    def server_bind(self):
        # Without HTTPServer's look-up of the host's name.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def start(self):
        self.server_activate()
        self.thread.start()
        return self

    def __exit__(self, *exception):
        if self.thread.is_alive():
            self.shutdown()
        self.server_close()

    def finish_request(self, connection, address):
        if not self.tls:
            return super().finish_request(connection, address)
        with self.tls.wrap_socket(connection, server_side=True) as secured:
            return super().finish_request(secured, address)

    def handle_error(self, connection, address):
        """Senders that hang up or fail a handshake are what the tests are about."""

    @property
    def accepted(self):
        return [request for request in self.requests if request.is_accepted]

    @property
    def series(self):
        return [series for request in self.accepted for series in request.series]


def make_certificates(folder):
    """Writes NAME.crt and NAME.key for a CA, and for three that it has signed."""
    for name in ("ca", "server", "stranger", "client"):
        command = f"openssl req -x509 -noenc -days 2 -subj /CN={name} -out {name}.crt"
        command += f" -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout {name}.key"
        if name != "ca":
            command += " -CA ca.crt -CAkey ca.key"
        if name == "server":
            command += " -addext subjectAltName=IP:127.0.0.1,DNS:backend.test"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def tls_context(folder, name="server", wants_certificate=False):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / f"{name}.crt", folder / f"{name}.key")
    if wants_certificate:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(folder / "ca.crt")
    return context


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
