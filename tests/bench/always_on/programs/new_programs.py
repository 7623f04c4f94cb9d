"""Runs copies of LOAD, each a file of its own, for a moment: new_programs.py LOAD FIRST COUNT."""

import subprocess
import sys
from pathlib import Path

load, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
image = load.read_bytes()
for serial in range(first, first + count):
    program = load.with_name(f"new{serial}")
    program.write_bytes(image + str(serial).encode())
    program.chmod(0o700)
    subprocess.run([program, "0.004"], check=True)
    program.unlink()
