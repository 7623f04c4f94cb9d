"""For each runtime, the arguments that run its known chain, and the check of the profile."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import test_lua
import test_node
import test_perl
import test_php_frames
import test_python_processes
import test_ruby


class Chain(NamedTuple):
    script: Path
    check: Callable
    flags: tuple = ()

    def command(self, program, seconds):
        return [program, *self.flags, self.script, seconds, "chain"]


def check_lua(profile):
    test_lua.check_chain(profile.samples)


def check_ruby(profile):
    test_ruby.check_chain(test_ruby.spinning_in(profile, "Object#chain"))


def check_node(profile):
    test_node.check_chain(profile, has_leaf_lines=False)


# By the name of Debian's program.
CHAINS = {
    "lua5.4": Chain(test_lua.KNOWN, check_lua),
    "luajit": Chain(test_lua.KNOWN, check_lua),
    "node": Chain(test_node.KNOWN, check_node),
    "perl": Chain(test_perl.KNOWN, test_perl.check_chain),
    "php": Chain(test_php_frames.KNOWN, test_php_frames.check_chain, ("-n",)),
    "python3": Chain(test_python_processes.KNOWN, test_python_processes.check_chain),
    "ruby": Chain(test_ruby.KNOWN, check_ruby),
}
