"""Looks a trace up, as a user would."""

from support.profd import profd


def stacks_of_trace(source, trace):
    where = "--where", f"trace_id={trace}"
    lines = profd("report", *source, *where, "--format", "folded").stdout.splitlines()
    return [(stack, int(value)) for stack, _, value in (line.rpartition(" ") for line in lines)]


def time_in(stacks, function):
    return sum(value for stack, value in stacks if function in stack.split(";"))
