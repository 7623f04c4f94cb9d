"""Two greenlets and the main one take turns, each spinning this many rounds in a turn."""

import sys
import time

from greenlet import getcurrent, greenlet


def spin():
    for _ in range(int(sys.argv[1])):
        pass


def through_c(depth, call):
    return list(map(through_c, [depth - 1], [call])) if depth else call()


def first():
    while True:
        spin()
        through_c(5, main.switch)


def second():
    while True:
        spin()
        main.switch()


main, one, other = getcurrent(), greenlet(first), greenlet(second)
through_c(20, one.switch)
end = time.process_time() + 0.5
while time.process_time() < end:
    through_c(3, other.switch)
    one.switch()
