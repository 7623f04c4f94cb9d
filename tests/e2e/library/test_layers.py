"""The build refuses an include from a layer that is not listed as used."""

import subprocess

import pytest

from support.profd import ROOT

HEADERS = ["low/a.h", "lower/a.h", "high/a.h", "side/client/a.h", "side/server/a.h"]


@pytest.mark.parametrize(
    ("include", "is_allowed"),
    [
        ('"side/client/a.h"', True),
        ('"low/a.h"', True),
        ("<sys/stat.h>", True),
        ('"high/a.h"', False),
        ("<high/a.h>", False),
        ('"lower/a.h"', False),
        ('"side/server/a.h"', False),
        ('"../server/a.h"', False),
    ],
)
def test_an_include_must_come_from_a_used_layer(tmp_path, include, is_allowed):
    for header in HEADERS:
        (tmp_path / header).parent.mkdir(parents=True)
        (tmp_path / header).touch()
    (tmp_path / "side/client/b.h").write_text(f"#include {include}\n")
    settings = [f"-DROOT={tmp_path}", "-DLAYER=side/client", "-DUSES=low;base"]
    command = ["cmake", *settings, "-P", ROOT / "cmake/CheckIncludes.cmake"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode == 0) == is_allowed, done.stderr
    assert is_allowed or include[1:-1] in done.stderr
