"""Run by gdb: unwinds with profd's code at each instruction of one call of $FUNCTION.

Writes each instruction, how far the stack pointer has moved, and the callers to $RESULT, as JSON.
"""

import json
import os
import re

import gdb
from gdb_unwinder import profd_addresses, start_tool


def run_to(address):
    stop = gdb.Breakpoint(f"*{address}", temporary=True)
    stop.thread = gdb.selected_thread().num
    gdb.execute("continue")


def register(name):
    return int(gdb.newest_frame().read_register(name))


gdb.execute("set debuginfod enabled off")
gdb.execute("set language c")
gdb.execute("handle SIGURG nostop noprint nopass")
gdb.execute(f"tbreak *'{os.environ['FUNCTION']}'")
gdb.execute("run")
gdb.execute("set scheduler-locking on")

tool, steps, first_sp = start_tool(), [], register("sp")
while not steps or not re.match(r"ret|jmp +\*", steps[-1][0]):
    (instruction,) = gdb.newest_frame().architecture().disassemble(register("pc"))
    _, addresses = profd_addresses(tool)
    steps.append([instruction["asm"], first_sp - register("sp"), addresses[1:]])
    if instruction["asm"].startswith("call"):
        run_to(instruction["addr"] + instruction["length"])
    else:
        gdb.execute("stepi")
with open(os.environ["RESULT"], "w") as file:
    json.dump(steps, file)
