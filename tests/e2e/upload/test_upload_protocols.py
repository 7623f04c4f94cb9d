"""What each protocol puts on the wire."""

import time

import pytest
import upload_profiles as made
from upload_profiles import received_stacks, sent_stacks, write_profile

from support.names import Binary, split_debug
from support.profd import profd
from support.protobuf import encode
from support.receiver import ROUTES, Answer, grpc_frame

pytestmark = pytest.mark.sanitized
each_protocol = pytest.mark.parametrize("protocol", ROUTES)


def upload(path, receiver, protocol="pyroscope", *flags, **options):
    return profd(
        "upload", path, "--upload", receiver.url, "--protocol", protocol, *flags, **options
    )


@each_protocol
def test_each_service_is_one_series_with_its_stacks(receiver, small, protocol):
    upload(small, receiver, protocol)
    assert [request.path for request in receiver.requests] == [ROUTES[protocol]]
    assert received_stacks(receiver.series) == sent_stacks(made.small_host())
    nginx, other = receiver.series
    if protocol == "otlp":
        assert nginx.labels == {"service.name": "nginx", "host.name": "web-1"}
        assert other.labels["container.id"] == "c0ffee"
    else:
        assert nginx.labels == {"__name__": "process_cpu", "service_name": "nginx", "host": "web-1"}
        assert other.labels["container_id"] == "c0ffee"
    assert not any(sample.labels for sample in nginx.profile.samples)
    assert (nginx.profile.period, nginx.profile.duration) == (made.PERIOD, 10**10)
    # Parca can name the frame itself; the others would hide it.
    leaf = other.profile.samples[0].frames[0]
    assert (leaf.name or leaf.stand_in) == ("" if protocol == "parca" else made.UNNAMED)
    assert leaf.mapping.build_id == made.BUILD_ID


@each_protocol
def test_a_pod_and_a_container_have_the_backends_usual_labels(receiver, tmp_path, protocol):
    pod = {"namespace": "shop", "pod": "db-0", "workload": "db", "container": "app"}
    pod |= {"pod_uid": "u", "container_id": "1", "image": "r.example:5000/db:1.2@sha256:ab"}
    container = {"container": "wiki", "container_id": "2", "image": "r.example:5000/wiki"}
    own = {"namespace": "blue", "image": "golden:7"}
    sent = {"shop/db/app": pod, "wiki": container, "own": own}
    samples = [(made.process(name, 1, "h", **labels), ["main"], 1) for name, labels in sent.items()]
    upload(write_profile(tmp_path / "p", samples), receiver, protocol)
    if protocol == "otlp":
        pod = {"k8s.namespace.name": "shop", "k8s.pod.name": "db-0", "k8s.workload.name": "db"}
        pod |= {"k8s.container.name": "app", "k8s.pod.uid": "u", "container.id": "1"}
        pod |= {"container.image.name": "r.example:5000/db", "container.image.tag": "1.2"}
        pod |= {"oci.manifest.digest": "sha256:ab"}
        container = {"container.name": "wiki", "container.id": "2"}
        container |= {"container.image.name": "r.example:5000/wiki"}
    common = ("__name__", "service_name", "service.name", "host", "host.name")
    assert [
        {key: value for key, value in series.labels.items() if key not in common}
        for series in receiver.series
    ] == [pod, container, own]


def test_a_request_that_is_sent_again_has_the_same_series(receiver, tmp_path):
    # Each has used more than half the price of a series.
    samples = [(made.process("job", 1, container_id=str(n)), ["main"], 15) for n in range(510)]
    receiver.script = [Answer(503)]
    upload(write_profile(tmp_path / "p", samples), receiver)
    first, second = ([s.labels["container_id"] for s in r.series] for r in receiver.requests)
    assert first == second == [*map(str, range(500)), "other"]


@each_protocol
def test_a_stripped_function_has_one_name_and_all_its_addresses(
    receiver, compiled, tmp_path, protocol
):
    whole = Binary(compiled("inlined.c"))
    stripped, _ = split_debug(whole.path, tmp_path, link=False)
    addresses = whole.addresses_of("physical")
    (tmp_path / "raw").write_bytes(stripped.profile(addresses))
    profd("symbolize", tmp_path / "raw", "-o", tmp_path / "named")
    upload(tmp_path / "named", receiver, protocol)
    leaves = [sample.frames[0] for sample in receiver.series[0].profile.samples]
    offsets = [address - whole.code_address + whole.code_offset for address in addresses]
    assert sorted(leaf.offset for leaf in leaves) == offsets
    name = "" if protocol == "parca" else f"inlined+{offsets[0]:#x}"
    assert {leaf.name or leaf.stand_in for leaf in leaves} == {name}


def test_a_file_has_the_same_addresses_wherever_it_was_loaded(receiver, small, tmp_path):
    moved = write_profile(tmp_path / "p", made.small_host(), start=0x7F1234567000)
    upload(small, receiver, "parca", moved)
    first, second = (request.series[1].profile.samples for request in receiver.requests)
    assert first == second
    assert first[0].frames[0].offset == 0x1A2B


def test_each_piece_of_a_plain_file_names_its_event(receiver, tmp_path):
    types, comments = (("samples", "count"), ("events", "count")), ["event: page-faults"]
    path = write_profile(tmp_path / "p", made.long_names(services=2), types, comments=comments)
    receiver.script = [Answer(413)]
    upload(path, receiver, "http")
    assert len(receiver.series) > 1
    assert all(series.profile.comments == comments for series in receiver.series)


def test_plain_http_posts_the_file_to_the_whole_url(receiver, small):
    profd("upload", small, "--upload", f"{receiver.url}/in/?a=b", "--protocol", "http")
    assert [(r.path, r.body) for r in receiver.requests] == [("/in/?a=b", small.read_bytes())]


@pytest.mark.parametrize("path", ["/base", "/base/", f"/base{ROUTES['pyroscope']}"])
def test_the_route_follows_the_base_path_once(receiver, small, path):
    profd("upload", small, "--upload", f"{receiver.url}{path}?a=b")
    assert receiver.requests[0].path == f"/base{ROUTES['pyroscope']}?a=b"


def test_a_per_process_label_can_be_asked_for(receiver, small):
    upload(small, receiver, "otlp", "--upload-label", "pid", "--upload-label", "comm")
    found = {(series.labels["process.pid"], series.labels["comm"]) for series in receiver.series}
    assert found == {(pid, f"worker-{pid}") for pid in (10, 11, 12)}


@pytest.mark.parametrize("key", ["call", "task"])
def test_a_slow_call_or_a_task_is_no_series_of_its_own(receiver, tmp_path, key):
    samples = [(made.process("shop", 1, **{key: str(n)}), ["main"], 1) for n in range(3)]
    types = (("samples", "count"), ("wall", "nanoseconds"))
    upload(write_profile(tmp_path / "wall", samples, types), receiver)
    (series,) = receiver.series
    assert key not in series.labels and series.profile.total() == 3
    # In other profiles it is the user's own.
    upload(write_profile(tmp_path / "cpu", samples), receiver)
    assert [series.labels[key] for series in receiver.series[1:]] == ["0", "1", "2"]


@each_protocol
@pytest.mark.parametrize(("types", "name"), made.OTHER_KINDS)
def test_other_kinds_of_profile_have_their_own_name(receiver, tmp_path, protocol, types, name):
    upload(write_profile(tmp_path / "p", made.small_host(), types), receiver, protocol)
    totals = dict.fromkeys(types, 0)
    for series in receiver.series:
        assert series.labels.get("__name__", name) == name == series.profile.period_type[0]
        for type in series.profile.sample_types:
            totals[type] += series.profile.total(type[0])
    assert list(totals.values()) == [13, 13 * made.PERIOD]


def test_a_large_profile_is_split_within_the_limits(receiver, tmp_path):
    samples = made.many_stacks() + made.long_names()
    upload(write_profile(tmp_path / "p", samples), receiver)
    requests = [request.series for request in receiver.requests]
    parts = [series for request in requests for series in request]
    assert received_stacks(parts) == sent_stacks(samples)
    assert max(sum(series.size for series in request) for request in requests) <= 2**20
    assert max(len(series.profile.samples) for series in parts) <= 16000
    assert len({(part.labels["service_name"], part.profile.time) for part in parts}) == len(parts)
    assert len({request.client_port for request in receiver.requests}) == 1


def test_a_request_holds_as_many_samples_of_a_series_as_it_may(receiver, tmp_path):
    upload(write_profile(tmp_path / "p", made.many_stacks()), receiver)
    assert [len(series.profile.samples) for series in receiver.series] == [16000, 900]


def test_a_deep_stack_loses_only_its_middle(receiver, tmp_path):
    upload(write_profile(tmp_path / "p", made.deep_stack()), receiver)
    names = ("leaf", *["recurse"] * 499, "[shortened]", *["recurse"] * 498, "main")
    assert received_stacks(receiver.series) == {("deep", names): 9}


def test_a_retry_sends_only_what_is_left(receiver, tmp_path):
    samples = made.long_names(services=20)
    receiver.script = [None, Answer(429)]
    upload(write_profile(tmp_path / "p", samples), receiver)
    assert received_stacks(receiver.series) == sent_stacks(samples)


def test_a_refused_part_does_not_hold_back_the_rest(receiver, tmp_path):
    receiver.script = [Answer(400, b"bad\nlabel")]
    path = write_profile(tmp_path / "p", made.long_names(services=20))
    assert "answered 400: bad label" in upload(path, receiver, status=1).stderr
    assert [request.is_accepted for request in receiver.requests] == [False, True, True]


@pytest.mark.parametrize(
    ("protocol", "answer", "words"),
    [
        ("parca", Answer(headers={"Grpc-Status": "3", "Grpc-Message": "no name"}), "3 no name"),
        ("parca", Answer(body=grpc_frame(0x80, b"grpc-status: 16\r\n")), "gRPC status 16"),
        ("parca", Answer(body=b"\x80\xff\xff\xff\xff"), "no gRPC status"),
        ("otlp", Answer(body=encode((1, encode((1, 2), (2, "too old"))))), "too old"),
        ("pyroscope", Answer(200, b"<p>Log in", {"Content-Type": "text/html"}), "a web page"),
    ],
)
def test_a_200_can_still_be_a_no(receiver, small, protocol, answer, words):
    receiver.script = [answer]
    assert words in upload(small, receiver, protocol, status=1).stderr
    assert len(receiver.requests) == 1


PAGE = b"<!DOCTYPE html><title>Log in</title>"


@pytest.mark.parametrize("protocol", [*ROUTES, "http"])
@pytest.mark.parametrize(
    "answer",
    [
        Answer(200, PAGE, {"Content-Type": "text/html; charset=utf-8"}),
        Answer(200, b"\n" + PAGE),
        Answer(200, b'{"error":"no session"}', {"Content-Type": "application/json"}),
        Answer(200, b'{"error":{"code":7}}'),
        Answer(200, b'\xef\xbb\xbf{"Error":"f\xfcr Sie gesperrt"}'),
    ],
    ids=["page", "untyped page", "error", "untyped error", "error in Latin-1"],
)
def test_a_proxys_200_is_no_delivery(receiver, small, protocol, answer):
    receiver.script = [answer]
    assert "answered 200" in upload(small, receiver, protocol, status=1).stderr


@each_protocol
@pytest.mark.parametrize(
    "answer", [Answer(200, b"hi"), Answer(200, b"", {"Content-Type": "text/plain"}), Answer(202)]
)
def test_only_the_protocols_own_answer_is_a_delivery(receiver, small, protocol, answer):
    receiver.script = [answer]
    assert "not the answer of" in upload(small, receiver, protocol, status=1).stderr


@pytest.mark.parametrize(
    "answer",
    [
        Answer(202),
        Answer(200, b"OK", {"Content-Type": "text/html"}),
        Answer(200, b'{"error":null,"errors":[],"id":7}', {"Content-Type": "application/json"}),
    ],
)
def test_plain_http_takes_any_other_success(receiver, small, answer):
    receiver.script = [answer]
    upload(small, receiver, "http")


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        *(
            (protocol, Answer(413, b"<html>Too Large</html>", {"Content-Type": "text/html"}))
            for protocol in [*ROUTES, "http"]
        ),
        ("pyroscope", Answer(400, b"the profile with labels '{}' exceeds the size limit")),
        (
            "parca",
            Answer(headers={"Grpc-Status": "8", "Grpc-Message": "larger than max (9 vs. 8)"}),
        ),
    ],
)
def test_what_is_too_large_goes_in_smaller_pieces(receiver, tmp_path, protocol, answer):
    samples = made.long_names(services=3, each=200)
    receiver.decide = lambda request: answer if len(request.body) > 3000 else None
    upload(write_profile(tmp_path / "p", samples), receiver, protocol)
    assert received_stacks(receiver.series) == sent_stacks(samples)
    assert len({request.series[0].profile.time for request in receiver.accepted}) > 2
    assert len(receiver.requests) - len(receiver.accepted) < 10


def test_a_server_that_calls_everything_too_large_gets_few_requests(receiver, tmp_path):
    receiver.decide = lambda request: Answer(413)
    path = write_profile(tmp_path / "p", made.many_stacks())
    assert "raise the limit" in upload(path, receiver, status=1).stderr
    assert len(receiver.requests) < 100


OUT_OF_TIME = Answer(400, b"profile with labels '{}' is outside of ingestion window")


@pytest.mark.parametrize(
    ("protocol", "answer", "words"),
    [
        ("otlp", Answer(404), "0.148 or later with --feature-gates=service.profilesSupport"),
        ("otlp", Answer(400), "Pyroscope 1.20 or later"),
        (
            "otlp",
            Answer(
                400, encode((1, 3), (2, "bad type")), {"Content-Type": "application/x-protobuf"}
            ),
            "answered 400: bad type (",
        ),
        ("otlp", OUT_OF_TIME, "clock must be within 10 minutes"),
        ("pyroscope", OUT_OF_TIME, "clock must be within 10 minutes"),
    ],
)
def test_the_message_names_what_the_backend_needs(receiver, small, protocol, answer, words):
    receiver.script = [answer]
    assert words in upload(small, receiver, protocol, status=1).stderr


def test_a_recording_of_over_an_hour_is_dated_by_its_end_if_need_be(receiver, tmp_path):
    oldest = time.time_ns() - 3600 * 10**9
    receiver.decide = lambda r: OUT_OF_TIME if r.series[0].profile.time < oldest else None
    upload(write_profile(tmp_path / "p", made.small_host(), age=7200, duration=7190), receiver)
    assert received_stacks(receiver.series) == sent_stacks(made.small_host())


def test_a_grpc_answer_that_is_cut_short_is_retried(receiver, small):
    receiver.script = [Answer(body=grpc_frame(0, b""))]
    upload(small, receiver, "parca")
    assert len(receiver.accepted) == 1


def test_what_is_no_profile_stays_on_the_host(receiver, small, tmp_path):
    (tmp_path / "notes").write_text("private")
    assert "notes" in upload(tmp_path / "notes", receiver, "http", small, status=1).stderr
    assert [request.body for request in receiver.requests] == [small.read_bytes()]


def test_an_empty_profile_makes_no_request(receiver, tmp_path):
    upload(write_profile(tmp_path / "p", []), receiver)
    assert not receiver.requests
