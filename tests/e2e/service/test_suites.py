"""The suites for process life, names and runtimes, with the unit taking their profiles."""

import subprocess

import pytest

from support.service import Service, booted_systemd
from support.unit_suites import RECORDER, SUITES, fetch_interpreters, pytest_command

pytestmark = pytest.mark.slow


def test_the_suites_pass_through_the_unit(tmp_path):
    fetch_interpreters()
    with booted_systemd() as init:
        script = f'PATH=/run/bin:$PATH PROFD={RECORDER} {pytest_command(tmp_path / "t", SUITES)}'
        subprocess.run([*Service(init).prefix, "sh", "-c", script], check=True)
