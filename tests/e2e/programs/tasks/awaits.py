"""Tasks that wait in known places. The first argument names a scene, which begins when a line comes
on standard input, and prints what it measured itself."""

import asyncio
import itertools
import os
import sys
import threading
import time

LENGTH = float(sys.argv[2])
# Some tasks end during a poll, and some last for several.
TURNS = itertools.cycle([3, 20, 20, 3, 20, 3, 20, 3, 3, 20, 1000])


async def timed(function, *arguments):
    began = time.monotonic()
    await function(*arguments)
    print(function.__name__, time.monotonic() - began)


async def pause():
    await asyncio.sleep(LENGTH)  # line of pause


async def want_lock(lock):
    async with lock:  # line of lock
        pass


async def hold_lock(lock):
    await pause()
    lock.release()


async def by_task():
    await asyncio.create_task(pause(), name="child")  # line of task


async def by_gather():
    await asyncio.gather(pause())


async def by_wait():
    await asyncio.wait([asyncio.create_task(pause())])


async def by_wait_for():
    await asyncio.wait_for(asyncio.shield(asyncio.gather(pause())), 60)


async def by_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(pause())


async def rows():
    await pause()
    yield 1


async def by_generator():
    async for _ in rows():
        pass


class Awaitable:
    def __await__(self):
        yield from pause().__await__()


async def by_awaitable():
    await Awaitable()


async def later():
    await pause()


async def waits():
    lock = asyncio.Lock()
    await lock.acquire()
    ways = [by_task, by_gather, by_wait, by_wait_for, by_generator, by_awaitable]
    ways += [by_group] if sys.version_info >= (3, 11) else []
    await asyncio.gather(timed(want_lock, lock), timed(hold_lock, lock), *map(timed, ways))
    await timed(later)


async def spin():
    began = time.monotonic()
    while time.monotonic() < began + LENGTH:
        pass


async def block():
    time.sleep(LENGTH)


async def await_spin():
    await asyncio.gather(asyncio.create_task(spin(), name="spinner"))


async def await_block():
    await asyncio.create_task(block(), name="blocker")


async def runs():
    await asyncio.sleep(LENGTH / 2)  # for the first poll
    await timed(await_spin)
    await timed(await_block)


async def step(side):
    await side()


async def left_inner():
    for _ in range(next(TURNS)):
        await asyncio.sleep(0)


async def right_inner():
    for _ in range(next(TURNS)):
        await asyncio.sleep(0)


async def left():
    await asyncio.gather(step(left_inner), step(left_inner))


async def right():
    await asyncio.gather(step(right_inner), step(right_inner))


async def alternate():
    """Short tasks, each in the memory of one before it that another function awaited."""
    began = time.monotonic()
    while time.monotonic() < began + LENGTH:
        await left()
        await right()


async def churn():
    await asyncio.gather(*(alternate() for _ in range(4)))


async def await_other(tasks, index):
    await tasks[index]


async def deadlock():
    tasks = []
    tasks += [asyncio.create_task(await_other(tasks, index)) for index in (1, 0)]
    await timed(later)
    print("done", flush=True)
    sys.stdin.readline()
    os._exit(0)


async def forks():
    task = asyncio.create_task(timed(later))
    await asyncio.sleep(LENGTH / 3)
    if not os.fork():
        time.sleep(LENGTH / 2)
        os._exit(0)
    await task


async def unseen():
    await pause()


def write(path, text):
    with open(path, "w") as file:
        file.write(text)


async def leaves():
    """$LEAVE and $RETURN each hold a path, and what to write there."""
    await timed(later)
    write(*os.environ["LEAVE"].split())
    await pause()
    await unseen()
    write(*os.environ["RETURN"].split())
    await pause()
    await timed(by_task)


async def idle(event):
    await event.wait()


def tick():
    while True:
        time.sleep(0.005)


async def main():
    if os.environ.get("TICKS"):
        threading.Thread(target=tick, daemon=True).start()
    event = asyncio.Event()
    idlers = [asyncio.create_task(idle(event)) for _ in range(int((sys.argv[3:] or [0])[0]))]
    await asyncio.sleep(0)
    print("ready", flush=True)
    sys.stdin.readline()
    await globals()[sys.argv[1]]()
    print("done", flush=True)
    sys.stdin.readline()
    event.set()
    await asyncio.gather(*idlers)


asyncio.run(main())
