import pytest

from support.portable import Root, fill_with_busybox, fill_with_debian_13, pack, unpack


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    return pack(tmp_path_factory.mktemp("archive"))


@pytest.fixture(scope="session")
def unpacked(archive):
    return unpack(archive, archive.parent / "any place")


@pytest.fixture(scope="session")
def work(compiled):
    """A program that needs no library, and is busy in `first`."""
    return compiled("record/named.c", "-DNAME=first", "-static")


@pytest.fixture(
    params=[
        pytest.param(fill_with_busybox, id="busybox"),
        pytest.param(fill_with_debian_13, id="debian-13", marks=pytest.mark.slow),
    ]
)
def root(request, unpacked, work, tmp_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("root") / "root"
    request.param(directory)
    with Root(directory, unpacked, work.parent, tmp_path) as root:
        yield root
