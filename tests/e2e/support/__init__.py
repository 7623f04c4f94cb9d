"""What the end-to-end tests and the benchmarks share."""

import os

# Debian's own tools, which scripts/test installs, come before any others.
os.environ["PATH"] = "/usr/bin:/usr/sbin:" + os.environ["PATH"]
