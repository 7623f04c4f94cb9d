"""What differs between the releases of Debian that the tests run on."""

import platform
from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    """The versions of its packages."""

    name: str
    boost: str
    java: int
    llvm: int
    python: str
    ruby: str
    has_yjit: bool


DEBIAN_12 = Release(
    "bookworm", boost="1.74.0", java=17, llvm=14, python="3.11", ruby="3.1", has_yjit=True
)
DEBIAN_13 = Release(
    "trixie", boost="1.83.0", java=21, llvm=19, python="3.13", ruby="3.3", has_yjit=False
)
_RELEASES = {release.name: release for release in (DEBIAN_12, DEBIAN_13)}
_system = platform.freedesktop_os_release()
assert _system.get("VERSION_CODENAME") in _RELEASES, "the end-to-end tests need Debian 12 or 13"
DEBIAN = _RELEASES[_system["VERSION_CODENAME"]]
