"""The parts of the daemon's benchmark, tests/bench/daemon.py."""
