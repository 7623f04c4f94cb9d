""".NET 10 for arm64, from a program that Microsoft publishes on PyPI as a single file.

That file has the runtime, and libraries that are trimmed and have no ReadyToRun code. A test's
program takes the place of the main assembly, so none of the published program runs.
"""

import struct
import subprocess
from pathlib import Path

from support.conda import wheel
from support.dotnet import Dotnet

REQUIREMENT, PROGRAM = "msmcp-azure==2.0.5", "msmcp_azure/bin/azmcp"
# The offset of the list of bundled files comes just before this.
MARK = bytes.fromhex("8b1202b96a612038727b930214d7a032")
# A file's offset, size, compressed size, kind, and the length of its name.
ENTRY = struct.Struct("<qqqBB")
ALIGNMENT = 4096


def _entries(bundle: bytes) -> dict[str, int]:
    """Where each file's entry is, by its name."""
    (start,) = struct.unpack_from("<q", bundle, bundle.index(MARK) - 8)
    count, id_size = struct.unpack_from("<8xiB", bundle, start)
    entries, position = {}, start + 13 + id_size + 40
    for _ in range(count):
        name = position + ENTRY.size
        end = name + bundle[name - 1]
        entries[bundle[name:end].decode()], position = position, end
    return entries


def build(source: Path, directory: Path, *flags: str) -> Path:
    published = wheel(REQUIREMENT, "manylinux2014_aarch64") / PROGRAM
    bundle = bytearray(published.read_bytes())
    entries = _entries(bundle)
    libraries = [directory / name for name in entries if name.startswith("System.")]
    for library in libraries:
        offset, size, *_ = ENTRY.unpack_from(bundle, entries[library.name])
        library.write_bytes(bundle[offset : offset + size])
    main = directory / f"{published.name}.dll"
    arguments = ["-debug:embedded", *flags, source]
    subprocess.run(Dotnet(10).compiler(main, *arguments, libraries=libraries), check=True)

    bundle += bytes(-len(bundle) % ALIGNMENT)
    struct.pack_into("<qq", bundle, entries[main.name], len(bundle), main.stat().st_size)
    program = directory / source.stem
    program.write_bytes(bundle + main.read_bytes())
    program.chmod(0o755)
    return program
