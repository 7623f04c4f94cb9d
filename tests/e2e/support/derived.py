"""Compares the rules that profd derives from a file's code with the compiler's CFI."""

import subprocess
from collections import Counter

from support.profd import ROOT

# These leave for another frame, and their CFI describes that one, in a register other than sp.
JUMP_AWAY = {"x86_64": {"cfi=r5+0", "cfi=r1+0"}, "arm64": {"cfi=r0+0"}}
MAX_JUMPING_INSTRUCTIONS = 30


def assert_derived_rules_are_the_compilers(file, arch):
    tool = ROOT / "build/tests/tools/compare_derived"
    *runs, total = map(str.split, subprocess.check_output([tool, file], text=True).splitlines())
    counts = Counter({name: int(n) for name, n in (word.split("=") for word in total[1:])})
    instructions = counts["same"] + counts["none"]
    assert instructions > 100000 and counts["same"] >= 0.995 * instructions, counts
    differing = [run for run in runs if run[0] in ("caller", "register")]
    assert not [run for run in differing if run[4] not in JUMP_AWAY[arch]]
    assert counts["caller"] <= MAX_JUMPING_INSTRUCTIONS
    assert counts["behind"] <= 0.001 * instructions
