"""As leak.c."""

import sys

MIB = 1 << 20
kept = []


def keep(size, total):
    for _ in range(total // size):
        kept.append(b"k" * size)


def churn(size, total):
    for _ in range(total // size):
        b"c" * size


size, rounds = map(int, sys.argv[1:])
print("ready", flush=True)
sys.stdin.readline()
for _ in range(rounds):
    keep(size, 200 * MIB // rounds)
    churn(size, 600 * MIB // rounds)
print("done", flush=True)
sys.stdin.readline()
