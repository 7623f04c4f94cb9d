"""A mostly idle pool, in which one job holds a lock that another wants."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

lock = threading.Lock()


def want_lock():
    with lock:
        pass


def hold_lock(pool):
    with lock:
        wanting = pool.submit(want_lock)
        time.sleep(0.05)
    wanting.result()


with ThreadPoolExecutor(32) as threads:
    list(threads.map(time.sleep, [0.2] * 32))
    print("ready", flush=True)
    while True:
        hold_lock(threads)
