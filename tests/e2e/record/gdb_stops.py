"""Run by gdb: stops its program at random points, and unwinds each with gdb and with profd's code.

Writes the pairs of address lists to $RESULT, as JSON.
"""

import json
import os
import random
import signal
import threading

import gdb
from gdb_unwinder import profd_addresses, start_tool

STOPS = int(os.environ["STOPS"])
STEPS_PER_STOP = 3


def code_files(pid):
    """The range of addresses and the file of each executable mapping."""
    with open(f"/proc/{pid}/maps") as maps:
        rows = [fields for fields in map(str.split, maps) if "x" in fields[1]]
    return {range(*(int(bound, 16) for bound in row[0].split("-"))): row[-1] for row in rows}


def gdb_addresses(pid):
    addresses, frame, code = [], gdb.newest_frame(), code_files(pid)
    while frame:
        # In an i386 vdso without CFI, gdb takes a pointer to data for a return address.
        is_invented = not any(frame.pc() in span for span in code)
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME) and not is_invented:
            addresses.append(frame.pc())
        frame = frame.older()
    return addresses


def gdb_has_read(pid):
    """gdb learns of a library only after the loader has relocated it, and guesses until then."""
    read = {os.path.realpath(objfile.filename) for objfile in gdb.objfiles()}
    pc = gdb.newest_frame().pc()
    return any(pc in span and file in {*read, "[vdso]"} for span, file in code_files(pid).items())


def run_for_at_most(seconds, command, pid):
    timer = threading.Timer(seconds, os.kill, (pid, signal.SIGWINCH))
    timer.start()
    gdb.execute(command)
    timer.cancel()


for setting in [
    "debug-file-directory /nonexistent",
    "debuginfod enabled off",
    "backtrace past-main on",
    "backtrace past-entry on",
    "startup-with-shell on",
]:
    gdb.execute(f"set {setting}")
gdb.execute("handle SIGWINCH stop nopass")
gdb.execute("handle SIGALRM nostop pass")

generator = random.Random(1)
tool = start_tool()
pairs = []
gdb.execute("starti")
pid = gdb.selected_inferior().pid
for stop in range(STOPS):
    # The first stops fall in the dynamic loader.
    delay = generator.uniform(0, min(0.01, 0.0005 * (stop + 1)))
    run_for_at_most(delay, "continue", pid)
    for _ in range(STEPS_PER_STOP):
        if gdb.selected_inferior().pid and gdb_has_read(pid):
            pairs.append([gdb_addresses(pid), *profd_addresses(tool)])
            # If a signal comes meanwhile, gdb would run its whole handler as part of the step.
            run_for_at_most(0.1, "stepi", pid)
    if not gdb.selected_inferior().pid:
        break
with open(os.environ["RESULT"], "w") as file:
    json.dump(pairs, file)
