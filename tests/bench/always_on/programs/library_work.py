"""Keeps the standard library busy with its own source. Usage: library_work.py SECONDS"""

import argparse
import ast
import difflib
import inspect
import io
import json
import pprint
import re
import sys
import time
import tokenize

source = inspect.getsource(argparse)
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    lines = ast.unparse(ast.parse(source)).splitlines()
    list(difflib.unified_diff(source.splitlines(), lines))
    tokens = [token[:4] for token in tokenize.generate_tokens(io.StringIO(source).readline)]
    pprint.pformat(json.loads(json.dumps(tokens[:2000], indent=1)))
    re.purge()
    re.compile(tokenize.PseudoToken)
