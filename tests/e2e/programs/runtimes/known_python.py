"""Python whose stacks are known. Usage: known_python.py SECONDS SCENE...

A comment "@ name" marks a line that tests refer to.
"""

import asyncio
import os
import sys
import threading
import time
import zlib

SECONDS = float(sys.argv[1])


def spin(rounds=20000):
    while rounds:  # @ spin
        rounds -= 1


def repeat(work):
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        work()  # @ repeat


class Parser:
    def __init__(self):
        self.parse()  # @ init

    def parse(self):
        spin()  # @ parse


def chain():
    repeat(Parser)  # @ chain


def key(_):
    spin(2000)  # @ key


def sort():
    sorted(range(10), key=lambda item: key(item) or item)  # @ sort


def through_c():
    repeat(sort)  # @ through_c


def numbers():
    for number in range(10):
        spin(2000)  # @ numbers
        yield number


def relay():
    yield from numbers()  # @ relay


def consume():
    for _ in relay():  # @ consume
        pass


def generators():
    repeat(consume)  # @ generators


async def step():
    await asyncio.sleep(0)
    spin()  # @ step


async def task():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        await step()  # @ task


async def tasks():
    await asyncio.gather(task(), task())


def coroutines():
    asyncio.run(tasks())  # @ coroutines


def squeeze(data=os.urandom(1 << 16)):  # noqa: B008
    zlib.compress(data)  # @ squeeze


def without_gil():
    repeat(squeeze)  # @ without_gil


def with_gil():
    repeat(spin)  # @ with_gil


def threads():
    started = [threading.Thread(target=work) for work in (without_gil, with_gil, with_gil)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def größe_函数():
    spin()  # @ größe


def unicode():
    repeat(größe_函数)  # @ unicode


def descend(depth):
    return descend(depth - 1) if depth else repeat(spin)  # @ descend


def deep():
    descend(500)  # @ deep


def too_deep():
    sys.setrecursionlimit(10000)
    descend(2500)


def alternate(kept):
    """Two functions of two files call each other. They are new each time, and lie elsewhere."""
    scope = {"spin": spin}
    for name, other in (("ping", "pong"), ("pong", "ping")):
        # The way down maps memory, which on some hosts takes milliseconds.
        source = f"def {name}(depth): return {other}(depth - 1) if depth else spin(100000)"
        exec(compile(source, name * 50 + ".py", "exec"), scope)
    kept.append(scope)
    scope["ping"](800)


def mutual():
    kept = []
    repeat(lambda: alternate(kept))


def long_function():
    """Its line table is long, and has steps that do not fit a byte."""
    source = "def long():\n" + "    x = SECONDS + 1\n" * 300 + "\n" * 700 + "    repeat(spin)\n"
    exec(compile(source + "long()", "long.py", "exec"), dict(globals()))


def run_and_free(name):
    """The code objects of both names come and go at the same addresses."""
    scope = {"spin": spin}
    exec(compile(f"def {name}(): spin(3000)", f"{name}.py", "exec"), scope)
    scope.pop(name)()


def calls_first():
    run_and_free("first")


def calls_other():
    run_and_free("other")


def reused():
    repeat(lambda: (calls_first(), calls_other()))


def in_child():
    repeat(spin)  # @ in_child


def forked():
    if not os.fork():
        in_child()  # @ forked
        os._exit(0)
    os.wait()


def sixty():
    spin(6000)


def thirty():
    spin(3000)


def ten():
    spin(1000)


def shares():
    repeat(lambda: (sixty(), thirty(), ten()))


def nap():
    time.sleep(0.01)  # @ nap


def naps():
    for _ in range(int(SECONDS * 100)):
        nap()  # @ naps


for scene in sys.argv[2:]:
    globals()[scene]()  # @ module
