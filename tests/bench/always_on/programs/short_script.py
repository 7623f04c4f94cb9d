"""Works until it has used SECONDS of CPU time, and prints how much of that its function took."""

import sys
import time


def own_function(seconds):
    while time.process_time() < seconds:
        sum(i * i for i in range(2000))


start = time.process_time()
own_function(float(sys.argv[1]))
print(time.process_time() - start)
