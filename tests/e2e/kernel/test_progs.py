import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.bpf_workload import start_bpf_workload
from support.profd import PROFD, profd, wait_until

pytestmark = pytest.mark.sanitized


@pytest.fixture
def loaded(compiled, spawn):
    return start_bpf_workload(compiled, spawn)[1]


def bpftool(*arguments):
    command = ["bpftool", "--json", "prog", *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def progs(*arguments):
    return json.loads(profd("progs", "--json", *arguments).stdout)


def test_fields_agree_with_bpftool(loaded):
    listed = {program["id"]: program for program in progs()}
    boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    for number in loaded:
        ours, theirs = listed[number], bpftool("show", "id", number)
        for key in ["name", "type", "tag", "gpl_compatible", "btf_id"]:
            assert ours[key] == theirs[key]
        assert ours["map_ids"] == theirs.get("map_ids", [])
        assert ours["created_by_uid"] == theirs["uid"]
        assert ours["xlated_prog_len"] == theirs["bytes_xlated"]
        assert ours["jited_prog_len"] == theirs["bytes_jited"]
        assert boot + ours["load_time"] / 1e9 == pytest.approx(theirs["loaded_at"], abs=2)
    assert listed[loaded[0]]["name"] == "busy_filter_with_a_long_name"


def test_json_has_every_field_of_the_kernels_struct(loaded):
    header = Path("/usr/include/linux/bpf.h").read_text()
    struct = re.search(r"struct bpf_prog_info \{(.*?)\}", header, re.S)[1]
    fields = set(re.findall(r"^\t\w+ +([a-z]\w+)", struct, re.M))
    assert len(fields) > 30
    assert set(progs(loaded[0], "--instructions")[0]) == fields


def test_subprograms_are_those_in_kallsyms(loaded):
    (program,) = progs(loaded[0])
    symbols = Path("/proc/kallsyms").read_text()
    functions = program["func_info"]
    assert [function["name"] for function in functions] == [program["name"], "churn"]
    for function, address in zip(functions, program["jited_ksyms"], strict=True):
        assert f"{address[2:]} t {function['symbol']}\t[bpf]" in symbols
    assert sum(program["jited_func_lens"]) == program["jited_prog_len"]
    assert program["prog_tags"][1] in functions[1]["symbol"]


def test_lines_and_instructions_agree_with_bpftool(loaded):
    (program,) = progs(loaded[0], "--instructions")
    theirs = bpftool("dump", "xlated", "id", loaded[0], "linum")
    assert [(line["file"], line["line"], line["column"]) for line in program["line_info"]] == [
        (line["file"], line.get("line_num", 0), line.get("line_col", 0))
        for line in theirs
        if "file" in line
    ]
    dump = ["bpftool", "prog", "dump", "xlated", "id", str(loaded[0]), "file", "/dev/stdout"]
    assert bytes.fromhex(program["xlated_prog_insns"]) == subprocess.check_output(dump)
    assert len(program["jited_prog_insns"]) == 2 * program["jited_prog_len"]


def test_table_and_details_are_for_people(loaded):
    assert re.search(rf"^ *{loaded[1]} +socket_filter +idle_filter ", profd("progs").stdout, re.M)
    details = profd("progs", loaded[0], "--instructions").stdout
    assert re.search(r"bpf_prog_\w{16}_churn", details)
    assert re.search(r"busy\.bpf\.c:\d+:\d+  value = .* the hot line", details)
    assert "JITed instructions" in details


def test_duration_ranks_by_cpu_and_counts_only_that_time(loaded):
    progs("-d", "500ms")
    ranked = [program for program in progs("-d", "300ms") if program["id"] in loaded]
    busy, idle = ranked
    assert [busy["id"], idle["id"]] == loaded
    assert busy["run_cnt"] > 0 == idle["run_cnt"]
    assert 0 < busy["run_time_ns"] < progs(busy["id"])[0]["run_time_ns"]
    assert re.search(r"busy_filter\w+ +\d+\.\d\d%", profd("progs", "-d", "100ms").stdout)


def test_ctrl_c_ends_the_measurement_with_a_result(loaded, spawn):
    process = spawn(PROFD, "progs", loaded[0], "-d", "1h", stdout=subprocess.PIPE, text=True)
    wait_until(lambda: "sigtimedwait" in Path(f"/proc/{process.pid}/wchan").read_text())
    process.send_signal(signal.SIGINT)
    assert "CPU " in process.communicate(timeout=60)[0]
    assert process.returncode == 0


def test_mistakes_get_cause_and_cure():
    assert "no BPF program has the ID 4000000000" in profd("progs", 4000000000, status=1).stderr
    assert "program ID" in profd("progs", "sched", status=2).stderr
    assert "needs a program ID" in profd("progs", "--instructions", status=2).stderr
    unprivileged = ["setpriv", "--bounding-set=-sys_admin"]
    assert "CAP_SYS_ADMIN" in profd("progs", prefix=unprivileged, status=1).stderr
