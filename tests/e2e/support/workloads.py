"""Work for Debian's own programs, which are all built without frame pointers."""

import random
import shlex
from pathlib import Path

CXX_SOURCE = """
#include <map>
#include <regex>
#include <string>
std::map<std::string, int> count(const std::string &text) {
    std::map<std::string, int> words;
    std::regex word("[a-z]+");
    for (std::sregex_iterator i(text.begin(), text.end(), word), end; i != end; ++i)
        words[i->str()]++;
    return words;
}
"""

PYTHON_SOURCE = """
import json, re, sys, zlib
for round in range(int(sys.argv[1])):
    text = json.dumps([{"id": i, "name": f"item{i}"} for i in range(500)])
    sorted(re.findall(r"item\\d+", text), key=hash)
    json.loads(zlib.decompress(zlib.compress(text.encode())))
"""

SQL = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
    select i, hex(randomblob(8)) as word, i * 7919 % 1000 as bucket from n;
create index by_word on t(word);
select count(*) from t a join t b on a.word = b.word where a.bucket < 500;
"""


def stock_programs(directory, seconds):
    """Commands by program name. Each takes very roughly that much CPU time, or a compile's."""
    directory = Path(directory)
    (directory / "words.cc").write_text(CXX_SOURCE)
    generator = random.Random(1)
    words = [generator.randbytes(4).hex() for _ in range(5000)]
    (directory / "words.txt").write_text(
        " ".join(generator.choices(words, k=int(250000 * seconds)))
    )
    compile_flags = ["-O2" if seconds > 1 else "-O0", "-c", directory / "words.cc"]
    socket = shlex.quote(str(directory / "redis.sock"))
    redis = (
        f"redis-server --port 0 --unixsocket {socket} --save '' >/dev/null & "
        f"until [ -S {socket} ]; do sleep 0.05; done; "
        f"redis-benchmark -s {socket} -t set,get,lpush -P 16 -n {int(2e5 * seconds)} >/dev/null; "
        f"redis-cli -s {socket} shutdown; wait"
    )
    benchmark = f"speed -seconds {max(1, int(seconds / 4))} -bytes 4096 sha256 aes-128-cbc rsa2048"
    # The benchmark goes by the wall clock, so on a busy host a short one gets little CPU time.
    derivation = (
        "kdf -keylen 32 -kdfopt digest:SHA512 -kdfopt pass:a -kdfopt salt:b "
        f"-kdfopt iter:{int(2e6 * seconds)} PBKDF2"
    )
    commands = {
        "sqlite3": ["/usr/bin/sqlite3", ":memory:", SQL.format(rows=int(300000 * seconds))],
        "python3": ["/usr/bin/python3", "-c", PYTHON_SOURCE, int(600 * seconds)],
        "g++": ["/usr/bin/g++", *compile_flags, "-o", directory / "gcc.o"],
        "clang++": ["/usr/bin/clang++", *compile_flags, "-o", directory / "clang.o"],
        "openssl": ["/usr/bin/openssl", *(benchmark if seconds > 1 else derivation).split()],
        "xz": ["/usr/bin/xz", "-6", "--keep", "--force", directory / "words.txt"],
        "redis-server": ["sh", "-c", redis],
    }
    return {name: list(map(str, command)) for name, command in commands.items()}


def counts_for(name):
    """Which samples of a command belong to the program: all, but for redis-server's clients."""
    return lambda sample: name != "redis-server" or sample.labels["comm"] == name
