"""Debug information that lies outside the binary."""

import os
import shutil

import pytest

from support.names import Binary, move, names_at, run, split_debug, symbolize

CHAIN = ("innermost", "middle", "physical")


@pytest.fixture
def whole(compiled):
    return Binary(compiled("inlined.c", "-g"))


@pytest.mark.parametrize("place", ["inlined.debug", ".debug/inlined.debug"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_debug_link_is_followed(compiled, tmp_path, place, build_id):
    whole = Binary(compiled("inlined.c", "-g", f"-Wl,--build-id={build_id}"))
    stripped, debug = split_debug(whole.path, tmp_path)
    move(debug, tmp_path / place)
    assert CHAIN in names_at(stripped, whole.addresses_of("physical"))


@pytest.mark.sanitized
@pytest.mark.parametrize("place", [".build-id/{:.2}/{}.debug", "any/name"])
def test_debug_dir_is_searched_by_build_id(whole, tmp_path, place):
    stripped, debug = split_debug(whole.path, tmp_path, link=False)
    move(debug, tmp_path / "store" / place.format(whole.build_id, whole.build_id[2:]))
    addresses = whole.addresses_of("physical")
    assert names_at(stripped, addresses) == {()}
    assert CHAIN in names_at(stripped, addresses, "--debug-dir", tmp_path / "store")


@pytest.mark.sanitized
@pytest.mark.parametrize("build_id", ["sha1", "none", "0x0123456789abcdef"])
def test_debug_file_of_another_build_is_refused_once(compiled, tmp_path, build_id):
    flags = ["-g", f"-Wl,--build-id={build_id}"]
    whole = Binary(compiled("inlined.c", *flags))
    stripped, debug = split_debug(whole.path, tmp_path)
    run("objcopy", "--only-keep-debug", compiled("inlined.c", *flags, "-O0"), debug)
    chains, messages = symbolize(stripped.profile(list(whole.addresses_of("physical")) * 30))
    assert not any(chains)
    assert messages.count("inlined.debug does not match") == 1


def test_pipe_in_place_of_a_debug_file_is_not_opened(whole, tmp_path):
    stripped, debug = split_debug(whole.path, tmp_path)
    move(debug, tmp_path / ".debug" / debug.name)
    os.mkfifo(debug)
    assert CHAIN in names_at(stripped, whole.addresses_of("physical"))


# As the packaged daemon runs.
WITH_CAPABILITIES = "setpriv --reuid=4242 --regid=4242 --clear-groups " + " ".join(
    f"--{kind}-caps=+dac_read_search" for kind in ("inh", "ambient")
)


@pytest.mark.parametrize("runner", ["", WITH_CAPABILITIES], ids=["root", "capabilities"])
def test_owner_of_a_binary_gets_no_file_that_they_cannot_read(whole, tmp_path_factory, runner):
    home = tmp_path_factory.mktemp("home")
    stripped, debug = split_debug(whole.path, home)
    os.chown(stripped.path, 12345, 12345)
    secret = move(debug, home / "private/secret")
    debug.symlink_to("private/secret")
    addresses = whole.addresses_of("physical")

    def is_named():
        # The temporary folders above this one are root's alone.
        script = f'mount --bind {home} /mnt && exec {runner} "$@"'
        profile = stripped.profile(addresses, path=f"/mnt/{stripped.path.name}")
        return any(symbolize(profile, prefix=["unshare", "--mount", "sh", "-c", script, "sh"])[0])

    home.chmod(0o755)
    assert is_named()
    secret.chmod(0o640)
    assert not is_named()
    secret.chmod(0o644)
    secret.parent.chmod(0o700)
    assert not is_named()


@pytest.mark.sanitized
def test_mini_debug_info_names_static_functions(whole, tmp_path):
    stripped, debug = split_debug(whole.path, tmp_path, link=False)
    run("objcopy", "--strip-debug", debug)
    run("xz", debug)
    run("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", stripped.path)
    assert names_at(stripped, whole.addresses_of("physical")) == {("physical",)}


@pytest.mark.sanitized
@pytest.mark.parametrize("is_relative", [False, True])
def test_dwz_supplement_is_used_and_verified(whole, tmp_path, is_relative):
    copies = [shutil.copy(whole.path, tmp_path / name) for name in ("one", "two")]
    common = tmp_path / "common.debug"
    run("dwz", "-m", common, *(["-r"] if is_relative else []), *copies)
    program, addresses = Binary(copies[0]), whole.addresses_of("physical")
    assert CHAIN in names_at(program, addresses)

    shutil.copy(whole.path, common)
    chains, messages = symbolize(program.profile(addresses))
    assert {frame.name for chain in chains for frame in chain} == {"physical"}
    assert "common.debug does not match" in messages
