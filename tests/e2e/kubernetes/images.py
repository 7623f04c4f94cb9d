"""Container images, made from this machine's files since the cluster has no registry."""

import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path

PAUSE = "localhost/pause:1"
PAUSE_SOURCE = """
#include <signal.h>
#include <unistd.h>
int main(void) { signal(SIGTERM, _exit); signal(SIGCHLD, SIG_IGN); for (;;) pause(); }
"""


def _add(archive, name, data):
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    archive.addfile(entry, io.BytesIO(data))


def write_image(directory, name, files, entrypoint):
    """An archive as `docker save` writes it. `files` maps the image's paths to this machine's."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w", dereference=True) as archive:
        for inside, source in files.items():
            archive.add(source, inside.lstrip("/"))
    digest = hashlib.sha256(layer.getvalue()).hexdigest()
    config = {
        "os": "linux",
        "architecture": "amd64",
        "config": {"Entrypoint": entrypoint},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    path = directory / (re.sub(r"\W", "-", name) + ".tar")
    with tarfile.open(path, "w") as archive:
        _add(archive, "layer.tar", layer.getvalue())
        _add(archive, "config.json", json.dumps(config).encode())
        _add(archive, "manifest.json", json.dumps(manifest).encode())
    return path


def glibc_libraries(program):
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    return {path: Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def write_pause_image(directory):
    program = directory / "pause"
    command = ["musl-gcc", "-static", "-xc", "-", "-o", program]
    subprocess.run(command, input=PAUSE_SOURCE, text=True, check=True)
    return write_image(directory, PAUSE, {"/pause": program}, ["/pause"])
