"""For scripts that gdb runs: unwinds the stopped thread with profd's code."""

import os
import subprocess

import gdb

# The order of the kernel's struct pt_regs; "-" is a word that gdb does not have.
SAVED_64 = "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi - rip - - rsp -"
SAVED_32 = "- - - - ebp ebx - - - - eax ecx edx esi edi - eip - - esp -"


def start_tool():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([os.environ["UNWIND_TOOL"]], **pipes)


def profd_addresses(tool):
    frame = gdb.newest_frame()
    bits = 64 if "64" in frame.architecture().name() else 32
    names = (SAVED_64 if bits == 64 else SAVED_32).split()
    words = [-1 if name == "-" else int(frame.read_register(name)) for name in names]
    fields = [gdb.selected_inferior().pid, bits, *(word % 2**64 for word in words)]
    print(*fields, file=tool.stdin, flush=True)
    ending, *addresses = tool.stdout.readline().split()
    return ending, list(map(int, addresses))
