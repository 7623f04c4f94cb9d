import base64
import re

import pytest

from support.profd import ROOT, plain_environment, profd, wait_until
from support.receiver import Receiver

PLAIN = """\
[sampling]
frequency = 49
interval = 30s
label = region=eu
label = tier=web
[store]
dir = /srv/my profiles
max-size = 2G
protocol = parca
"""


@pytest.fixture
def check(tmp_path):
    def run(text, *flags, status=0, **variables):
        (tmp_path / "profd.conf").write_bytes(text.encode() if isinstance(text, str) else text)
        command = ["run", "--config", tmp_path / "profd.conf", "--check", *flags]
        result = profd(*command, status=status, env=plain_environment() | variables)
        return result.stderr if status else result.stdout

    return run


def values(output, key):
    return re.findall(rf"^{key} = (.*)", output, re.M)


def test_defaults_are_those_promised(check):
    promised = {"frequency": "19", "interval": "10s", "symbols": "names", "listen": "off"}
    promised |= {"dir": "/var/lib/profd", "max-size": "1G", "max-age": "7d", "min-free": "256M"}
    promised |= {"max-cpu": "1%"}
    output = check("")
    assert {key: values(output, key)[0] for key in promised} == promised


def test_the_shipped_config_shows_every_key_with_its_default(check):
    shown = re.findall(r"^#([a-z-]+ =.*)", (ROOT / "packaging/profd.conf").read_text(), re.M)
    assert sorted(shown) == sorted(check("").splitlines()), "update packaging/profd.conf"
    assert check("\n".join(shown)) == check("")


@pytest.mark.sanitized
def test_files_as_people_save_them_give_the_same_settings(check):
    def each_line(pattern, replacement):
        return re.sub(pattern, replacement, PLAIN, flags=re.M)

    expected = check(PLAIN)
    assert values(expected, "dir") == ["/srv/my profiles"]
    assert values(expected, "label") == ["region=eu", "tier=web"]
    for text in [
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.rstrip(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("max-size", "Max_Size").replace("parca", "PARCA").replace("2G", "2 GiB"),
        PLAIN.replace(" = ", ": "),
        PLAIN.replace(" = ", "\u00a0=\u00a0"),
        PLAIN.replace("eu\nlabel = ", "eu, "),
        PLAIN.replace("region=eu\nlabel = tier=web", "\"region=eu\" , 'tier=web', # a, b"),
        PLAIN.replace("eu\nlabel = tier=web", 'eu,"tier=web"'),
        each_line(r"^", "\t  "),
        each_line(r"^", "\f"),
        each_line(r"^\[.*\n", ""),
        each_line(r"(.)$", r"\1  # why; and how"),
        each_line(r"(.)$", r"\1 ; " + "long " * 200),
        each_line(r" = (.*)", r' = "\1" # a "quote"'),
        each_line(r" = (.*)", r"='\1'"),
        each_line(r" = (.*)", r" = “\1”"),
        "# " + "x" * 5000 + " frequency = 1\n" + PLAIN,
        expected,
    ]:
        assert check(text) == expected, text


@pytest.mark.sanitized
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_is_read_whole_or_refused(check, encoding):
    text = "\ufefflabel = a=é€\U0001f525".encode(encoding)
    assert values(check(text), "label") == ["a=é€\U0001f525"]
    for broken in (text[:-1], text[:-2], text[:-4] + text[-2:], text + bytes(2)):
        assert "is not text" in check(broken, status=2)


def test_long_and_odd_values_are_kept_whole(check):
    long = "/" + "deep/" * 300
    output = check(f'dir = {long}\nlabel = a=b#c;d\nlabel = "e=f, g # h"\n')
    assert values(output, "dir") == [long]
    assert values(output, "label") == ["a=b#c;d", '"e=f, g # h"']
    assert check(output) == output


@pytest.mark.sanitized
def test_a_mistake_names_file_line_and_cure(check, tmp_path):
    for line, words in [
        ("frequncy = 5", "unknown key 'frequncy' (did you mean frequency?)"),
        ("protocol = pyroscop", "did you mean pyroscope?"),
        ("interval = 1ms", "use at least 100ms"),
        ("max-cpu = 1", "not a percentage (write 1%"),
        ("max-cpu = 0%", "use at least 0.001%"),
        ("max-cpu = 150%", "use at most 100%"),
        ("max-size = lots", "max-size: 'lots'"),
        ("max-size = 2000", "needs a unit"),
        ("max-age = 7", "needs a unit"),
        ("max-age = 6M", "ambiguous"),
        ("[store] max-age = 30d", "expected KEY = VALUE"),
        ("upload = http://[::1:80/", "bracket"),
        ("listen = 9466", "HOST:PORT"),
        ("cpus = 3-1", "not a list of CPUs"),
        ("dir = '/srv", "quote"),
        ("frequency 5", "expected KEY = VALUE"),
        ("upload https://me:hunter2@host", "expected upload = VALUE"),
        ("header = hunter2", "NAME: VALUE"),
        ("hunter2==", "unknown key"),
        ("upload = http://me:hunter2@host:99999", "port"),
        ("[store", "expected KEY = VALUE"),
        ("dir = ~/profiles", "home folder"),
        ("check = true", "unknown key"),
    ]:
        message = check(f"# first\r\n\r\n{line}\r\nsecond = mistake\r\n", status=2)
        assert f"{tmp_path}/profd.conf:3: " in message and words in message, message
        assert "hunter2" not in message
    assert "save the file as UTF-8" in check("label = city=Zürich".encode("cp1252"), status=2)


@pytest.mark.sanitized
def test_variables_are_replaced_under_any_key(check):
    variables = {"NODE_NAME": "web #1", "HZ": "49", "SHY": "a*, b*", "ODD": "${HZ}"}
    assert values(check("upload = http://in-${zone}:1", zone="eu"), "upload") == ["http://in-eu:1"]
    output = check(
        'label = node=${NODE_NAME}, "all=${SHY}", odd=${ODD}\nfrequency = ${HZ}\n'
        "dir = /srv/${HZ}x${HZ}  # ${UNSET}\nexclude-comm = ${SHY}\n",
        **variables,
    )
    assert values(output, "label") == ['"node=web #1"', '"all=a*, b*"', "'odd=${HZ}'"]
    assert values(output, "frequency") + values(output, "dir") == ["49", "/srv/49x49"]
    assert values(output, "exclude-comm") == ["a*", "b*"]
    assert check(output) == output


@pytest.mark.sanitized
def test_a_variable_that_is_not_replaced_is_named_but_no_secret_is(check):
    variables = {"NODE_NAME": "web", "EMPTY": "", "LINES": "hunter2\nb", "LATIN": "Z\udcfcrich"}
    for line, words in [
        ("label = node=${UNSET}", "label: UNSET is not set"),
        ('label = "node=${UNSET}"', "label: UNSET is not set"),
        ("dir = ${EMPTY}/profiles", "EMPTY is empty"),
        ("label = node=$NODE_NAME", "as ${NODE_NAME}"),
        ("label = node=$node", "as ${node}"),
        ("label = node=$(NODE_NAME)", "as ${NODE_NAME}"),
        ("label = node=${NODE_NAME:-none}", "as ${NODE_NAME}"),
        ("label = node=${NODE_NAME", "as ${NODE_NAME}"),
        ("cgroup = web$NODE_NAME.slice", "as ${NODE_NAME}"),
        ("max-size = $SIZE", "as ${SIZE}"),
        ("upload = https://$BACKEND/", "as ${NAME}"),
        ("upload = https://me:$HUNTER2@host/", "single quotes"),
        ("header = X-Key: ${hunter2}", "is not set"),
        ("header = X-Scope-OrgID: team-${hunter2}", "is not set"),
        ("label = city=${LATIN}", "not UTF-8"),
        ("header = X-Key: $(cat hunter2)", "as ${NAME}"),
        ("header = X-Key: ${LINES}", "line break"),
    ]:
        message = check(line, status=2, **variables)
        assert "profd.conf:1: " in message and words in message, message
        assert "hunter2" not in message.lower()
    for text in ("node=${NODE_NAME}", "node=$(NODE_NAME)"):
        assert "--label: the value holds a variable" in check("", "--label", text, status=2)


def test_any_other_dollar_is_a_character(check):
    labels = ["price=$5", "class=Outer$Inner", "end=a$", "'node=${NODE_NAME}'", "'b=$NODE_NAME'"]
    assert values(check(f"label = {', '.join(labels)}", NODE_NAME="web"), "label") == labels


@pytest.mark.parametrize("secret", ["pa$$word", "pa$WORD", "$ecret", "a${b-c$(d", "${TOKEN}"])
def test_a_secret_arrives_as_it_was_meant(start, secret):
    with Receiver() as backend:
        url = backend.start().url.replace("://", f"://me:{secret}@")
        start(upload=url, protocol="http", header=f"X-Key: {secret}", env={"TOKEN": "s3$AME"})
        headers = wait_until(lambda: backend.requests)[0].headers
    meant = secret.replace("${TOKEN}", "s3$AME")
    assert headers["X-Key"] == meant
    assert headers["Authorization"] == "Basic " + base64.b64encode(f"me:{meant}".encode()).decode()


def test_later_files_win_and_flags_win_over_all(check, tmp_path):
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/20-b.conf").write_text("frequency = 7\nlabel = c=3\nmax-size =\n")
    (tmp_path / "conf.d/10-a.conf").write_text("frequency = 6\nlabel =\nlabel = b=2\n")
    (tmp_path / "conf.d/30-c.conf.dpkg-old").write_text("nonsense")
    output = check(PLAIN)
    assert [values(output, key) for key in ("frequency", "label", "max-size", "interval")] == [
        ["7"],
        ["b=2", "c=3"],
        ["1G"],
        ["30s"],
    ]
    output = check(PLAIN, "--frequency", "19", "--label", "d=4")
    assert values(output, "frequency") + values(output, "label") == ["19", "d=4"]


def test_check_shows_no_secret_and_finds_missing_files(check, tmp_path):
    output = check("upload = https://me:hunter2@host/\nheader = X-Key: hunter2, hunter2\n")
    assert "hunter2" not in output and len(values(output, "header")) == 1
    assert "hunter2" not in check("debuginfod = https://me:hunter2@host/")
    assert "on one line" in check("upload = http://host/\ntoken-file = /dev/null", status=2)
    missing = tmp_path / "missing"
    assert str(missing) in check(f"listen = [::1]:1\nlisten-token-file = {missing}", status=2)
    assert str(missing) in profd("run", "--check", "--config", missing, status=2).stderr
