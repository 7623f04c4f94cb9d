"""What a worker can learn of paths, as programs/path_lookups.c finds from inside it."""

import errno
import shlex

KINDS = ["names", "unwind", "probe"]
# A worker wants a stream socket as its descriptor 3.
_START = (
    "import os, socket, sys; ends = socket.socketpair(); os.dup2(ends[1].fileno(), 3); "
    "os.execve(sys.argv[1], ['profd', 'worker', sys.argv[2]], {'LD_PRELOAD': sys.argv[3]})"
)


def lookups_command(program, kind, library):
    return shlex.join(["/usr/bin/python3", "-c", _START, str(program), kind, str(library)])


def check_lookups(output):
    own, *by_path = (line.split() for line in output.splitlines())
    assert own == ["fstat", "0"]
    assert len(by_path) >= 15
    assert [call for call, code in by_path if int(code) != errno.EPERM] == []
