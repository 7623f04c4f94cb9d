"""What the stacks of programs/record/fibers.c and greenlets.py must be."""

from support.recording import from_frame, samples_in, user_names


def boost_flags(release):
    return ["-Wl,--no-as-needed", f"-l:libboost_context.so.{release.boost}"]


def count_cut_fibers(profile, library, *depths):
    """Whole stacks must have the fiber's frames, and one for the code that started it."""
    chains = [["leaf", *["recurse"] * depth, f"in_{library}"] for depth in depths]
    cut = 0
    for sample in samples_in(profile, "leaf", at_least=100):
        names = from_frame(sample, "leaf")
        if sample.truncated:
            assert set(names[1:-1]) <= {"recurse"}
            cut += sample.values[0]
        else:
            assert names[:-1] in chains
    return cut


def check_greenlets(profile):
    for sample in samples_in(profile, "spin"):
        names = user_names(sample)
        assert "g_initialstub" in names[-1], names
        assert len({"first", "second"} & set(names)) == 1, names
        assert not {"through_c", "<module>"} & set(names), names
