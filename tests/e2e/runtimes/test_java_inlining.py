"""Self time in code into which the JIT has inlined a method, with and without a record of that."""

from support.java import record_running
from support.recording import user_names

FLAG = "-XX:+DebugNonSafepoints"
C2 = ["-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=1000"]
# As before its callers are compiled, or in a program that has many of them.
C2 += ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,*::forEachRemaining"]


def share_of_leaves(profile, predicate):
    def is_summing(sample):
        return sample.labels["thread_name"] == "sum"

    total = profile.total(where=is_summing)
    assert total >= 200
    return profile.total(where=lambda s: is_summing(s) and predicate(user_names(s) or [""])) / total


def test_time_that_may_be_an_inlined_methods_is_not_given_to_its_caller(java, tmp_path):
    def is_shared_with_hot(names):
        method, _, candidates = names[0].strip("[]").partition(" or inlined: ")
        return (
            "Streams.hot" in candidates.split(", ")
            and method.endswith(".forEachRemaining")
            and names[1] == f"java.util.stream.{method}"
        )

    profile, messages = record_running(tmp_path, [*java, *C2], "demo.Streams")
    assert share_of_leaves(profile, lambda names: names[0].endswith(".forEachRemaining")) < 0.02
    assert share_of_leaves(profile, is_shared_with_hot) > 0.8
    assert FLAG in messages


def test_the_flag_of_the_summary_gives_the_time_to_the_inlined_method(java, tmp_path):
    java = [*java, *C2, "-XX:+UnlockDiagnosticVMOptions", FLAG]
    profile, _ = record_running(tmp_path, java, "demo.Streams")
    assert share_of_leaves(profile, lambda names: names[0] == "demo.Streams.hot") > 0.4
    assert share_of_leaves(profile, lambda names: " or inlined" in names[0]) < 0.02
