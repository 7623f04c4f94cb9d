"""What the stacks of programs/go_callbacks.go must be."""

from support.names import PROGRAMS
from support.recording import from_frame, samples_in

CALLBACK_SOURCES = [PROGRAMS / f"go_{name}.go" for name in ("work", "callbacks", "callbacks_c")]

FROM_C = ["main.visit", "runtime.cgocallback", "crosscall2", "visit", "visits"]
FROM_GO = [*FROM_C, "runtime.asmcgocall", "runtime.cgocall", "main.callsBack"]
MAIN = ["main.main", "runtime.goexit"]
INTO_C = ["counts_in_c", "runtime.asmcgocall", "runtime.cgocall"]
# For each kind of work, the frames from one on. Wrappers vary by version, and are left out.
CALLBACKS = {
    "callback": ["main.callsLeaf", *FROM_GO, *MAIN],
    "nested": ["main.callsLeaf", *FROM_GO * 3, *MAIN],
    "thread": ["main.callsLeaf", *FROM_GO, *FROM_C, "thread_in_c"],
    "moved": [*INTO_C, *FROM_GO, "main.movesItsStack", "runtime.goexit"],
    "runtime": ["main.makesGarbage", *FROM_GO, *MAIN],
    "signal": ["runtime.sigtramp", "main.signalsItself", *FROM_GO, *MAIN],
    "empty": [*FROM_GO[1:], *MAIN],
}


def check_callbacks(profile, kind):
    expected = CALLBACKS[kind]
    total = cut = 0
    for sample in samples_in(profile, expected[0], at_least=20):
        names = [name for name in from_frame(sample, expected[0]) if name in expected]
        # The runtime's own signals come at any time, and to any thread.
        may_be_runtimes = kind == "signal" and expected[1] not in names
        if may_be_runtimes and not sample.truncated:
            continue
        # One that is cut may have come in another call of C, such as the start of a thread.
        if not may_be_runtimes or "main.visit" in names:
            assert names == (expected[: len(names)] if sample.truncated else expected), sample.names
        total += sample.values[0]
        cut += sample.values[0] * sample.truncated
    assert cut <= 3 + total // 100
