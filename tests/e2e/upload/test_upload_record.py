"""profd record --upload."""

import signal

import pytest
from upload_profiles import BUSY_COMMAND, received_stacks

from support.pprof import decode_profile
from support.profd import PROFD, profd, wait_until
from support.receiver import HANG, Answer, Series


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.pb.gz"


@pytest.mark.sanitized
def test_what_is_uploaded_is_what_is_written(receiver, output):
    flags = "-o", output, "--upload", receiver.url, "--label", "env=test"
    assert "uploaded to" in profd("record", *flags, "--", *BUSY_COMMAND).stderr
    written = received_stacks([Series({}, decode_profile(output.read_bytes()))])
    assert written and received_stacks(receiver.series) == written
    assert {series.labels["env"] for series in receiver.series} == {"test"}


def test_a_failed_upload_keeps_the_file(receiver, output):
    receiver.script = [Answer(403)]
    flags = "-o", output, "--upload", receiver.url, "--protocol", "http"
    assert "profd upload" in profd("record", *flags, "--", "true", status=1).stderr
    assert decode_profile(output.read_bytes()).sample_types


def test_bad_settings_are_found_before_the_command_runs(receiver, output, tmp_path):
    flags = "-o", output, "--upload", receiver.url, "--token-file", tmp_path / "missing"
    profd("record", *flags, "--", "touch", tmp_path / "ran", status=2)
    assert not list(tmp_path.iterdir())


def test_a_signal_ends_an_upload_that_hangs(receiver, output, spawn):
    receiver.script = [HANG]
    flags = "-o", output, "--upload", receiver.url, "--protocol", "http"
    record = spawn(PROFD, "record", *flags, "--", "true")
    wait_until(lambda: receiver.requests)
    record.terminate()
    assert record.wait(20) == -signal.SIGTERM
    assert output.exists()
