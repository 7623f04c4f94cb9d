"""What the scripts that run the tests report."""

import subprocess
import sys

import suite

from support.profd import ROOT

CMOCKA_SOURCE = """
#include "unit.h"
static void passes(void **state) { print_message("all is well\\n"); }
static void needs_more(void **state) { print_message("this kernel is too old\\n"); skip(); }
int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(passes), cmocka_unit_test(needs_more)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""


def test_skipped_tests_are_listed_once_with_their_reasons(tmp_path):
    (tmp_path / "unit.c").write_text(CMOCKA_SOURCE)
    (tmp_path / "test_a.py").write_text("import pytest\ndef test_a(): pytest.skip('no server')")
    script = f"""
        gcc -D_GNU_SOURCE -I{ROOT}/tests/unit -I{ROOT}/src unit.c -lcmocka
        (./a.out; ./a.out; {sys.executable} -m pytest -q -ra test_a.py) >log 2>&1
        {ROOT}/scripts/list-skipped log"""
    heading, *listed = subprocess.check_output(["sh", "-ec", script], cwd=tmp_path).splitlines()
    assert heading.startswith(b"== skipped")
    assert set(listed) == {b"[1] test_a.py:2: no server", b"needs_more: this kernel is too old"}
    assert len(listed) == 2


def test_a_test_that_fails_in_a_guest_is_not_run_again(monkeypatch):
    runs = []

    def fail_once(kernel, directory, tests, clock_rate=1):
        runs.append((tests, clock_rate))
        return len(runs) == 1

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(suite, "run_pytest", fail_once)
    selection = ["tests/e2e/service/test_unit.py", "-k", "sighup or (millisecond and shm)"]
    assert suite.main(["6.1", *selection])
    (slow,), slow_rate = runs[0]
    (quick,), quick_rate = runs[1]
    assert len(runs) == 2
    assert "millisecond" in slow and slow_rate < 1
    assert "sighup" in quick and quick_rate == 1
