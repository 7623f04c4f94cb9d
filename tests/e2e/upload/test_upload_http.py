"""Credentials, TLS, redirects and proxies."""

import base64

import pytest

from support.profd import profd
from support.receiver import ROUTES, Answer, Receiver, make_certificates, tls_context

pytestmark = pytest.mark.sanitized
SECRET = "s3cr3t-value"


def upload(path, url, *flags, status=0):
    result = profd("upload", path, "--upload", url, *flags, status=status)
    assert SECRET not in result.stdout + result.stderr
    return result.stderr


def with_user(receiver, user):
    return receiver.url.replace("://", f"://{user}@")


def basic(credentials):
    return f"Basic {base64.b64encode(credentials.encode()).decode()}"


@pytest.fixture
def token(tmp_path):
    (tmp_path / "token").write_bytes(f"\ufeff{SECRET}\r\n".encode())
    return tmp_path / "token"


def test_credentials_and_headers_are_sent(receiver, small, token):
    upload(small, receiver.url, "--token-file", token, "--header", "X-Scope-OrgID: team a")
    upload(small, with_user(receiver, "me:p%40ss"))
    upload(small, with_user(receiver, "123"), "--token-file", token)
    sent = [request.headers.get_all("Authorization") for request in receiver.requests]
    assert sent == [[f"Bearer {SECRET}"], [basic("me:p@ss")], [basic(f"123:{SECRET}")]]
    assert receiver.requests[0].headers["X-Scope-OrgID"] == "team a"


def test_a_header_replaces_the_default(receiver, small):
    upload(small, receiver.url, "--protocol", "http", "--header", "content-type: a/b")
    assert receiver.requests[0].headers.get_all("Content-Type") == ["a/b"]


@pytest.mark.parametrize("status", [400, 401])
def test_a_server_that_echoes_secrets_does_not_get_them_logged(receiver, small, token, status):
    receiver.decide = lambda r: Answer(status, f"{r.path} {r.headers.values()}".encode())
    for url, *flags in [
        (receiver.url, "--token-file", token),
        (receiver.url, "--header", f"X-Key: {SECRET}"),
        (f"{receiver.url}/?key={SECRET}",),
        (with_user(receiver, f"me:{SECRET}"),),
    ]:
        message = upload(small, url, *flags, status=1)
        assert f"answered {status}" in message
        assert basic(f"me:{SECRET}").split()[1] not in message


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--header", f"X-Key {SECRET}"], "NAME: VALUE"),
        (["--upload", f"me:{SECRET}@127.0.0.1"], "http://"),
        (["--upload", f"http://me:{SECRET}@127.0.0.1:99999"], "port is not a number"),
        (["--token-file", "/no/such/file"], "cannot read the token-file"),
        (["--token-file", "/dev/null"], "on one line"),
        (["--token-file", "/dev/zero"], "too large"),
        (["--protocol", "otpl"], "did you mean otlp"),
    ],
)
def test_bad_settings_are_wrong_usage(receiver, small, flags, words):
    assert words in upload(small, receiver.url, *flags, status=2)
    assert not receiver.requests


@pytest.mark.parametrize("status", [302, 307, 308])
def test_nothing_follows_a_redirect_to_another_origin(receiver, small, token, status):
    with Receiver().start() as other:
        receiver.script = [Answer(status, headers={"Location": f"{other.url}/?key={SECRET}"})]
        message = upload(small, receiver.url, "--token-file", token, status=1)
        assert f"redirects to {other.url}" in message
        assert not other.requests


def test_a_redirect_within_the_origin_is_followed_but_not_for_ever(receiver, small, token):
    moved = Answer(307, headers={"Location": "/moved"})
    receiver.script = [moved]
    upload(small, receiver.url, "--token-file", token, "--protocol", "http")
    (request,) = receiver.accepted
    assert (request.path, request.body) == ("/moved", small.read_bytes())
    assert request.headers["Authorization"] == f"Bearer {SECRET}"
    receiver.decide = lambda request: moved
    assert "answered 307" in upload(small, receiver.url, status=1)


def test_the_proxy_variables_are_obeyed(receiver, small, monkeypatch):
    with Receiver().start() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        upload(small, receiver.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        upload(small, receiver.url)
        assert [request.path for request in proxy.requests] == [receiver.url + ROUTES["pyroscope"]]
        assert len(receiver.requests) == 1


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    make_certificates(folder)
    return folder


def tls_receiver(pki, *arguments, **options):
    return Receiver(tls_context(pki, *arguments, **options)).start()


def test_the_server_must_be_vouched_for_and_have_the_right_name(pki, small):
    with tls_receiver(pki) as server, tls_receiver(pki, "stranger") as stranger:
        assert "ca-file" in upload(small, server.url, status=1)
        upload(small, stranger.url, "--ca-file", pki / "ca.crt", status=1)
        assert not server.requests + stranger.requests
        upload(small, server.url, "--ca-file", pki / "ca.crt")
        assert len(server.accepted) == 1


def test_a_client_certificate_is_presented(pki, small):
    with tls_receiver(pki, wants_certificate=True) as server:
        flags = "--ca-file", pki / "ca.crt", "--cert-file", pki / "client.crt"
        assert "key-file" in upload(small, server.url, *flags, status=1)
        upload(small, server.url, *flags, "--key-file", pki / "client.key")
        assert len(server.accepted) == 1
