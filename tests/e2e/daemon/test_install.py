import os
import re
import subprocess

import pytest

from support.profd import PROFD, profd


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return result.stdout


def install(destination):
    environment = {**os.environ, "DESTDIR": str(destination)}
    output_of("cmake", "--install", PROFD.parent, "--prefix", "/usr/local", env=environment)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    destination = tmp_path_factory.mktemp("root")
    install(destination)
    return destination


def test_installing_again_keeps_the_operators_config(root):
    config = root / "etc/profd/profd.conf"
    output_of(root / "usr/local/bin/profd", "run", "--check", "--config", config)
    config.write_text("frequency = 7\n")
    install(root)
    assert config.read_text() == "frequency = 7\n"


def test_a_command_gets_the_installed_heap_sampler(root, tmp_path):
    command = [root / "usr/local/bin/profd", "record", "--heap", "-o", tmp_path / "profile"]
    output = subprocess.check_output([*command, "--", "printenv", "LD_PRELOAD"], text=True)
    assert output == f"{root}/usr/local/lib/profd/libprofd-heap.so\n"


def test_the_unit_is_well_confined(root):
    unit = root / "usr/local/lib/systemd/system/profd.service"
    assert "\nExecStart=/usr/local/bin/profd run\n" in unit.read_text()
    output_of("systemd-analyze", "security", "--offline=true", "--threshold=35", unit)


def test_every_command_and_flag_is_in_a_manual_page(root):
    def page(name):
        path = root / f"usr/local/share/man/man{name[-1]}/{name}"
        return output_of("groff", "-man", "-ww", "-Tascii", "-P-cbou", path)

    overview = page("profd.1")
    commands = re.findall(r"^  ([a-z]+)  ", profd("--help").stdout, re.M)
    assert "run" in commands
    for command in commands:
        flags = re.findall(r"^  (?:-., |    )(--[a-z-]+)", profd(command, "--help").stdout, re.M)
        text = page(f"profd-{command}.1")
        assert f"profd-{command}(1)" in overview and "EXAMPLES" in text
        assert [flag for flag in flags if flag not in text] == []
    assert "max-size = SIZE" in page("profd.conf.5")


def test_bash_completes_commands_flags_and_values(root, tmp_path):
    def complete(*words):
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                    _profd "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
        completion = root / "usr/local/share/bash-completion/completions/profd"
        return output_of("bash", "-c", script, completion, PROFD, *words, cwd=tmp_path).split()

    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    assert complete("ru") == ["run"]
    assert complete("run", "--max-") == ["--max-cpu", "--max-size", "--max-age"]
    assert complete("run", "--protocol", "p") == ["pyroscope", "parca"]
    assert complete("run", "--protocol", "=", "o") == ["otlp"]
    assert complete("run", "--dir", "f") == ["folder"]
    assert complete("run", "-c", "fi") == ["file"]
    assert complete("run", "--interval", "") == []
