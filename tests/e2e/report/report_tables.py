"""Reads the tables of profd report and of go tool pprof into one form."""

import re
from dataclasses import dataclass

from support.pprof import go_pprof
from support.profd import profd

HOSTILE_NAMES = [
    "</script><script>window.injected=1</script>",
    "<img src=x onerror='window.injected=1'><!--",
    'quote" & \\ ]]> ${1} /*SCRIPT*/ %s%n',
    "semi;colon 12",
    "new\nline\r",
    "\x1b[2J\x1b]0;title\x07\x9b",
    "\uffff größe",
]


def printable(name):
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f]", lambda m: "".join(f"\\x{b:02x}" for b in m[0].encode()), name
    )


def folded(*arguments, **options):
    """From each stack to its count of samples, or in a comparison to the base's and its own."""
    text = profd("report", "-f", "folded", "--type", "samples", *arguments, **options).stdout
    columns = 2 if any(str(flag).startswith("--base") for flag in arguments) else 1
    rows = [line.rsplit(" ", columns) for line in text.split("\n")[:-1]]
    return {stack: int(n[0]) if columns == 1 else tuple(map(int, n)) for stack, *n in rows}


def number(text):
    return float(text.rstrip("%"))


def our_top(*arguments):
    """From each function to its self, self share, total and total share."""
    lines = profd("report", "-n", "0", *arguments).stdout.split("FUNCTION\n")[1].splitlines()
    rows = [line.split(None, 4) for line in lines]
    return {row[4]: row[:4] for row in rows}


def their_top(*arguments):
    text = go_pprof("-top", "-nodefraction=0", "-nodecount=0", *arguments).decode()
    rows = [line.split(None, 5) for line in text.split("cum%\n")[1].splitlines()]
    return {
        re.sub(r" \((partial-)?inline\)$", "", name): [flat, flat_share, cum, cum_share]
        for flat, flat_share, _, cum, cum_share, name in rows
    }


def assert_same_top(ours, theirs, counts):
    """Values are compared where they are counts; pprof rounds shares, and drops their sign."""
    theirs = {name: row for name, row in theirs.items() if (row[0], row[2]) != ("0", "0")}
    assert ours.keys() == theirs.keys()
    assert ours
    for name, row in ours.items():
        if counts:
            assert [int(n) for n in row[0::2]] == [int(n) for n in theirs[name][0::2]], name
        for our_share, their_share in zip(row[1::2], theirs[name][1::2], strict=True):
            assert abs(abs(number(our_share)) - number(their_share)) <= 0.051, name


@dataclass
class Wait:
    """A row of the table of waits."""

    share: float
    state: str
    place: str
    wakers: list[str]


def read_waits(text):
    waits = []
    for line in text.split("FUNCTION\n")[1].split("\n\n")[0].splitlines():
        if waker := re.fullmatch(r" +woken by (.*) \(\S+\)", line):
            waits[-1].wakers.append(waker[1])
        elif row := re.fullmatch(r" *\S+ +(\S+)%  (.*?)  +(.*)", line):
            waits.append(Wait(float(row[1]), row[2], row[3], []))
    return waits
