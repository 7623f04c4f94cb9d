""".NET from conda-forge, and programs built with its compiler alone, which needs no NuGet."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

from support.conda import conda_environment

SOURCE = Path(__file__).parents[1] / "programs/runtimes/dotnet_work.cs"
# It needs no ICU, reports nothing, and opens no socket for debuggers.
SETTINGS = {
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_EnableDiagnostics": "0",
}


class Dotnet:
    def __init__(self, version: int) -> None:
        self.version = version
        prefix = conda_environment(f"dotnet-{version}", [f"dotnet-sdk={version}.0"])
        self.root = prefix / "lib/dotnet"
        [self.framework] = self.root.glob("shared/Microsoft.NETCore.App/*")

    def command(self, *arguments: object, **settings: object) -> list:
        variables = {**SETTINGS, **{f"DOTNET_{name}": value for name, value in settings.items()}}
        words = [*(f"{k}={v}" for k, v in variables.items()), self.root / "dotnet", *arguments]
        return ["env", *map(str, words)]

    def compiler(
        self, output: Path, *arguments: object, libraries: Iterable[Path] = (), **settings: object
    ) -> list:
        """The command by which Roslyn builds `output`."""
        [roslyn] = self.root.glob("sdk/*/Roslyn/bincore/csc.dll")
        libraries = libraries or self.root.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")
        flags = ["-nologo", "-optimize", "-unsafe", f"-out:{output}"]
        return self.command(roslyn, *flags, *(f"-r:{r}" for r in libraries), *arguments, **settings)

    def compile_copies(self, directory: Path, count: int, *flags: str, **settings: object) -> list:
        """A command that keeps Roslyn busy."""
        sources = [directory / f"Shop{number}.cs" for number in range(count)]
        for source in sources:
            source.write_text(SOURCE.read_text().replace("Shop", source.stem))
        return self.compiler(directory / "all.dll", "-t:library", *flags, *sources, **settings)

    def build(self, source: Path, directory: Path, *flags: str, debug: str = "portable") -> Path:
        program = directory / f"{source.stem}.dll"
        subprocess.run(self.compiler(program, f"-debug:{debug}", *flags, source), check=True)
        framework = {"name": "Microsoft.NETCore.App", "version": self.framework.name}
        options = json.dumps({"runtimeOptions": {"framework": framework}})
        program.with_suffix(".runtimeconfig.json").write_text(options)
        return program
