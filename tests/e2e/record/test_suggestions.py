"""A suggestion is a near miss, and never a word with another meaning."""

import pytest

from support.profd import profd


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["record", "--call"], "--help lists the flags"),
        (["top", "--wall"], "--help lists the flags"),
        (["top", "--tid", 1], "--help lists the flags"),
        (["record", "--symbols", "debug"], "is not one of full, names, none"),
        (["stop"], "profd --help lists the commands"),
    ],
)
def test_another_word_is_not_offered(arguments, hint):
    message = profd(*arguments, status=2).stderr
    assert hint in message and "did you mean" not in message


def test_the_opposite_key_is_not_offered(tmp_path):
    (tmp_path / "profd.conf").write_text("include-comm = nginx\n")
    message = profd("run", "--check", "--config", tmp_path / "profd.conf", status=2).stderr
    assert "unknown key 'include-comm'" in message and "did you mean" not in message


def test_only_functions_with_a_near_name_are_offered(compiled):
    message = profd("probe", f"{compiled('timed_calls.cc')}:end", status=1).stderr
    assert "no function 'end'" in message and "descend" not in message
