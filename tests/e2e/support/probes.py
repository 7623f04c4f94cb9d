"""Holds what probes count against the calls that known_calls.c really makes."""

import collections
import json
import re
import subprocess
from dataclasses import dataclass

from support.pprof import decode_profile
from support.profd import profd


def list_sites(binary, function, *flags):
    return json.loads(profd("probe", f"{binary}:{function}", "--json", *flags).stdout)


def record(*arguments, directory, **options):
    """Gives the profile, and the result of the command."""
    output = directory / "recorded.pb.gz"
    result = profd("record", "-o", output, *arguments, **options)
    return decode_profile(output.read_bytes()), result


def true_counts(tallying_binary):
    """Gives {function: {line: calls}}."""
    counts = collections.defaultdict(dict)
    for row in subprocess.check_output([tallying_binary], text=True).splitlines():
        function, line, calls = row.split()
        counts[function][int(line)] = int(calls)
    return counts


@dataclass
class CallSite:
    function: str
    line: int
    made: int
    counted: int
    reasons: list[str]  # why it is marked approximate


def compare_counts(binary, function, truth, directory):
    """Gives a CallSite for each line that calls the function."""
    reasons = collections.defaultdict(list)
    for site in list_sites(binary, function):
        reasons[site["line"]] += site["reasons"]
    flags = ["--symbols", "none", "--probe", f"{binary}:{function}"]
    profile, result = record(*flags, "--", binary, directory=directory)
    assert "did not return" not in result.stderr or any(reasons.values()), result.stderr
    counted = collections.Counter()
    for sample in profile.samples:
        counted[int(re.search(r"\.c:(\d+)", sample.labels["site"])[1])] += sample.values[0]
    return [
        CallSite(function, line, truth.get(line, 0), counted[line], reasons[line])
        for line in sorted({*truth, *counted})
    ]
