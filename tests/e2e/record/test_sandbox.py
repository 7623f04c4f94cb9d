import subprocess

import pytest

from support.profd import PROFD
from support.sandbox import KINDS, check_lookups, lookups_command


@pytest.mark.parametrize("kind", KINDS)
def test_a_worker_can_look_at_its_descriptors_but_at_no_path(compiled, kind):
    command = lookups_command(PROFD, kind, compiled("path_lookups.c", "-shared", "-fPIC"))
    check_lookups(subprocess.check_output(command, shell=True, text=True))
