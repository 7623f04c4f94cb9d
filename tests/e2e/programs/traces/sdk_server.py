"""Serves requests under spans of OpenTelemetry's API, with ddtrace as the SDK behind it.

One request in a hundred is slow, and its trace's id is printed.
"""

import sys
import time

from ddtrace.opentelemetry import TracerProvider
from opentelemetry import trace


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200))


def render_page():
    spin(0.001)


def rebuild_index():
    spin(0.05)


def wait_for_disk():
    time.sleep(0.05)


trace.set_tracer_provider(TracerProvider())
tracer = trace.get_tracer("shop")
for number in range(int(sys.argv[1])):
    with tracer.start_as_current_span("GET /cart") as span:
        render_page()
        if number % 100 == 99:
            rebuild_index()
            wait_for_disk()
            print(f"{span.get_span_context().trace_id:032x}", flush=True)
