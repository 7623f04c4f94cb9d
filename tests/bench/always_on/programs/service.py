"""For each line of input: handles some JSON documents, and answers with a line."""

import json
import re
import sys
import zlib


def render(count):
    return json.dumps([{"id": i, "name": f"item{i}", "tags": ["a", "b"]} for i in range(count)])


def handle(text):
    names = sorted(re.findall(r"item\d+", text), key=lambda name: name[::-1])
    return len(names) + len(json.loads(zlib.decompress(zlib.compress(text.encode()))))


for line in sys.stdin:
    print(sum(handle(render(500)) for _ in range(int(line))), flush=True)
