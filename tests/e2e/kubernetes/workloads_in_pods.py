"""The pods that get profiled. Each has a container `app`, and runs as a user without rights."""

from dataclasses import dataclass

from images import glibc_libraries, write_image

GLIBC, MUSL, PYTHON = "localhost/glibc:1.0", "localhost/musl:2.0", "localhost/python:3.11"
PYTHON_SOURCE = """
def score(words):
    total = 0
    for word in words:
        total += word * word
    return total

def rank():
    return score(range(100000))

while True:
    rank()
"""


@dataclass(frozen=True)
class Workload:
    kind: str
    namespace: str
    name: str
    image: str
    arguments: tuple[str, ...]
    cpu: str = "100m"  # leaves the emulated node time for the cluster

    @property
    def service(self):
        return f"{self.namespace}/{self.name}/app"

    @property
    def comm(self):
        return "python3.11" if self.image == PYTHON else self.arguments[0]

    def manifest(self):
        container = {
            "name": "app",
            "image": self.image,
            "args": self.arguments,
            "resources": {"limits": {"cpu": self.cpu}},
        }
        pod = {
            "containers": [container],
            "securityContext": {"runAsUser": 1000, "runAsGroup": 1000},
            "terminationGracePeriodSeconds": 1,
            "restartPolicy": "Never" if self.kind == "Job" else "Always",
        }
        labels = {"workload": self.name}
        spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
        return {
            "apiVersion": "batch/v1" if self.kind == "Job" else "apps/v1",
            "kind": self.kind,
            "metadata": {"namespace": self.namespace, "name": self.name},
            "spec": spec if self.kind == "Job" else {**spec, "selector": {"matchLabels": labels}},
        }


CHECKOUT = Workload("Deployment", "payments", "checkout", GLIBC, ("checkout",))
INDEXER = Workload("DaemonSet", "search", "indexer", MUSL, ("indexer",))
RANKER = Workload("StatefulSet", "search", "ranker", PYTHON, ("-S", "/rank.py"))
STEADY = [CHECKOUT, INDEXER, RANKER]
# About a second in the emulator.
SETTLE = Workload("Job", "payments", "settle", GLIBC, ("settle", "140"), cpu="500m")


def write_images(directory, compiled):
    glibc, musl = (compiled("two_callers.c", compiler=name) for name in ("gcc", "musl-gcc"))
    loader, python = "/lib/ld-musl-x86_64.so.1", "/usr/bin/python3.11"
    (directory / "rank.py").write_text(PYTHON_SOURCE)
    python_files = {path: path for path in (python, "/usr/lib/python3.11/os.py")}
    python_files |= {path: path for path in ["/usr/lib/python3.11/encodings"]}
    python_files |= {"/rank.py": directory / "rank.py", **glibc_libraries(python)}
    return [
        write_image(directory, GLIBC, {"/app": glibc, **glibc_libraries(glibc)}, ["/app"]),
        write_image(directory, MUSL, {"/app": musl, loader: loader}, ["/app"]),
        write_image(directory, PYTHON, python_files, [python]),
    ]
