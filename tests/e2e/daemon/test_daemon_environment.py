import json
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.daemon import BEARER
from support.made_up import store_profile
from support.procfs import children, read
from support.profd import plain_environment, profd, wait_until
from support.receiver import Receiver


@pytest.fixture
def check(tmp_path):
    """Runs `profd run --check` with this file and these variables."""

    def run(text="", *flags, status=0, **variables):
        (tmp_path / "profd.conf").write_text(text)
        environment = (
            plain_environment() | {"PROFD_CONFIG": str(tmp_path / "profd.conf")} | variables
        )
        return profd("run", "--check", *flags, status=status, env=environment)

    return run


def values(result, key):
    return re.findall(rf"^{key} = (.*)", result.stdout, re.M)


def test_every_key_is_a_variable(check):
    samples = ["7", "7m", "7%", "/x", "true", "full", "text", "otlp", "a=b", "A: b", "http://x"]
    samples += ["7G", "127.0.0.1:7"]
    defaults = check().stdout
    for key in re.findall(r"^([a-z-]+) =", defaults, re.M):
        variable = "PROFD_" + key.upper().replace("-", "_")
        for sample in samples:
            try:
                expected = check(f"{key} = {sample}").stdout
            except AssertionError:
                continue
            if expected != defaults:
                result = check(**{variable: sample})
                assert (result.stdout, result.stderr) == (expected, "")
                break
        else:
            pytest.fail(f"no sample suits {key}")


@pytest.mark.sanitized
def test_variables_come_between_files_and_flags(check):
    text = "frequency = 1\ninterval = 1s\nmax-age = 1d\nlabel = a=1\ncgroup = a\noff-cpu = true"
    variables = {"PROFD_FREQUENCY": "2", "PROFD_INTERVAL": "2s", "PROFD_LABEL": "b=2, c=3"}
    result = check(text, "--frequency=3", **variables)
    shown = [values(result, key) for key in ("frequency", "interval", "max-age", "label")]
    assert shown == [["3"], ["2s"], ["1d"], ["b=2", "c=3"]]
    assert values(check(text, "--label=d=4", PROFD_LABEL="for the flag"), "label") == ["d=4"]
    emptied = dict.fromkeys([*variables, "PROFD_MAX_AGE", "PROFD_CGROUP", "PROFD_OFF_CPU"], "")
    assert check(text, **emptied).stdout == check().stdout


@pytest.mark.sanitized
def test_values_as_secrets_and_env_files_give_them_are_the_same(check):
    plain = {"PROFD_UPLOAD": "http://x:4040", "PROFD_FREQUENCY": "7", "PROFD_LABEL": "a=b"}
    expected = check(**plain).stdout
    for form in ["{}\n", "{}\r", "{}\r\n\r\n", '"{}"', "'{}'\r", " {} ", "\ufeff{}", "{} # why"]:
        assert check(**{name: form.format(v) for name, v in plain.items()}).stdout == expected
    result = check(
        PROFD_HEADER="A: 1, 2\n\nB: ${KEY}\n", PROFD_LABEL="a=${KEY}\nb=2,c=3", KEY="k\n"
    )
    assert values(result, "header") == ["A: ***", "B: ***"]
    assert values(result, "label") == ["a=k", "b=2", "c=3"]


@pytest.mark.sanitized
def test_a_mistake_names_its_variable_and_no_secret_is_shown(check):
    for name, value, words in [
        ("PROFD_FREQUENCY", "often", "'often'"),
        ("PROFD_MAX_SIZE", "100", "needs a unit"),
        ("PROFD_HOST", "$(NODE_NAME)", "as ${NODE_NAME}"),
        ("PROFD_HOST", "Z\udcfcrich", "not UTF-8"),
        ("PROFD_UPLOAD", "me:hunter2@host", "http://"),
        ("PROFD_UPLOAD", "http://host\nhunter2", "more than one line"),
        ("PROFD_UPLOAD", '"http://me:hunter2@host', "quote"),
        ("PROFD_HEADER", "A: b\nhunter2", "NAME: VALUE"),
    ]:
        message = check(status=2, **{name: value}).stderr
        assert message.startswith(f"profd: {name}: ") and words in message, message
        assert "hunter2" not in message
    result = check(PROFD_UPLOAD="http://me:hunter2@host", PROFD_HEADER="X-Key: hunter2")
    assert values(result, "upload") + values(result, "header") == ["http://***@host", "X-Key: ***"]
    assert "cannot read /no/such" in check(status=2, PROFD_CONFIG="/no/such").stderr


def test_a_variable_that_a_file_uses_means_only_what_the_file_says(check):
    text = "upload = ${PROFD_UPLOAD}/x\nlabel = a=${PROFD_LABEL}, b=${PROFD_TEAM} # ${PROFD_HOST}"
    variables = {"UPLOAD": "http://u", "LABEL": "1", "TEAM": "2", "HOST": "h"}
    result = check(text, **{f"PROFD_{name}": value for name, value in variables.items()})
    shown = [values(result, key) for key in ("upload", "label", "host")]
    assert (shown, result.stderr) == ([["http://u/x"], ["a=1", "b=2"], ["h"]], "")


@pytest.mark.sanitized
def test_a_mistyped_variable_is_logged_but_those_of_a_service_are_not(check):
    ends = ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT", "PORT_9466_TCP"]
    ends += ["PORT_9466_TCP_PROTO", "PORT_9466_TCP_PORT", "PORT_9466_TCP_ADDR"]
    services = ["PROFD", "PROFD_METRICS", "PROFD_UPLOAD"]
    result = check(**{f"{name}_{end}": "tcp://10.0.0.1:9466" for name in services for end in ends})
    assert (result.stdout, result.stderr) == (check().stdout, "")
    for name, hint in [
        ("PROFD_UPLAOD", "did you mean PROFD_UPLOAD?"),
        ("profd_upload", "did you mean PROFD_UPLOAD?"),
        ("PROFD_MAX-CPU", "did you mean PROFD_MAX_CPU?"),
        ("PROFD_HEADER hunter2", "put = right after the name"),
        ("PROFD_BACKEND", "--help"),
    ]:
        message = check(**{name: "hunter2"}).stderr
        assert name.split()[0] in message and hint in message and "hunter2" not in message, message


def test_the_daemon_keeps_its_variables_through_a_reload_and_from_its_children(start, host, load):
    def hosts_and_tiers():
        samples = backend.series[-1].profile.samples if backend.accepted else []
        return {(sample.labels["host"], sample.labels["tier"]) for sample in samples}

    def title():
        return json.loads(daemon.get("/api/graph", BEARER).body)["title"]

    def environments_of(command):
        started = (
            c for c in children(daemon.pid) if f"\0{command}\0" in read(f"/proc/{c}/cmdline")
        )
        return [text for child in started if (text := read(f"/proc/{child}/environ"))]

    host.spawn(load)
    with Receiver() as backend:
        variables = {"PROFD_UPLOAD": backend.start().url + "\n", "PROFD_HOST": "node-7"}
        variables |= {"PROFD_HEADER": "X-Key: hunter2\n", "LD_LIBRARY_PATH": "/nowhere"}
        daemon = start(env=variables, label="tier=web", protocol="http")
        wait_until(lambda: hosts_and_tiers() == {("node-7", "web")})
        assert title() == "node-7"
        inherited = {"worker": set(), "query": set()}
        with ThreadPoolExecutor(1) as pool:
            for _ in range(200):
                asked = pool.submit(title)
                while not asked.done():
                    for command, seen in inherited.items():
                        seen.update(environments_of(command))
                if all(inherited.values()):
                    break
        for seen in inherited.values():
            assert seen and not any("PROFD_" in text for text in seen)
        assert daemon.reload(label="tier=db, host=mine")
        wait_until(lambda: hosts_and_tiers() == {("mine", "db")})
        assert title() == "mine"
        before = len(backend.requests)
        assert wait_until(lambda: backend.requests[before:])[0].headers["X-Key"] == "hunter2"
    assert "hunter2" not in daemon.log


def test_upload_sends_refused_profiles_where_the_variables_say(tmp_path):
    stored = store_profile(tmp_path, int(time.time()), [(["main"], 1)])
    (tmp_path / "v1/refused").mkdir()
    shutil.copy(stored, tmp_path / "v1/refused")
    with Receiver() as daemons, Receiver() as other:
        variables = {"PROFD_UPLOAD": daemons.start().url, "PROFD_HEADER": "X-Key: hunter2"}
        variables |= {"PROFD_DIR": str(tmp_path), "PROFD_CONFIG": os.devnull}
        profd("upload", "--refused", env=plain_environment() | variables)
        shutil.copy(stored, tmp_path / "v1/refused")
        profd(
            "upload",
            "--refused",
            "--upload",
            other.start().url,
            env=plain_environment() | variables,
        )
    assert [r.headers["X-Key"] for r in daemons.requests + other.requests] == ["hunter2", None]


def test_record_uploads_nothing_because_of_a_variable(tmp_path):
    with Receiver() as backend:
        environment = os.environ | {"PROFD_UPLOAD": backend.start().url}
        busy = ["sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done"]
        profd("record", "-o", tmp_path / "out.pb.gz", "--", *busy, env=environment)
        assert not backend.requests
