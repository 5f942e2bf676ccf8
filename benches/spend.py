"""Times a month's `spend` on a journal with a million jobs, of 1,000 accounts in 100 partitions.

usage: spend.py NODETIDE
"""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

JOBS, ACCOUNTS, PARTITIONS, GROUPS, DAYS = 1_000_000, 1000, 100, 500, 31
FIRST_DAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(DAYS)
REPEATS = 5
CONFIG = """name = "bench"
state_dir = "state"
http = { listen = "off" }
limits = { max_nodes = 1, max_total_price = 1.0 }
cluster = { driver = "exec", command = ["sh", "-c", "echo '{\\"jobs\\": [], \\"nodes\\": []}'"] }
[[cloud]]
name = "cloud"
driver = "exec"
command = ["sh", "-c", "echo '{\\"instances\\": []}'"]
size = [{ name = "small", cpus = 2, memory = "4GiB", price = 0.25 }]
"""
BOOKS = """
INSERT INTO shares SELECT 'account', day_ms, account, sum(billionths) FROM charged GROUP BY 2, 3;
INSERT INTO shares SELECT 'partition', day_ms, part, sum(billionths) FROM charged GROUP BY 2, 3;
INSERT INTO group_spend SELECT day_ms, job_group, sum(billionths) FROM charged GROUP BY 1, 2;
INSERT INTO spend SELECT day_ms, 'cloud', 'size-of-' || part, sum(billionths) FROM charged GROUP BY 1, 3;
"""


def write_config(folder: Path) -> None:
    budget = 'budget = { amount = 5000, per = "month" }'
    partitions = (f'[[partition]]\nname = "p{place}"\nsizes = ["*"]\n{budget}\n' for place in range(PARTITIONS))
    accounts = (f'[[account]]\nname = "a{place}"\n{budget}\n' for place in range(ACCOUNTS))
    (folder / "nodetide.toml").write_text(CONFIG + "".join(partitions) + "".join(accounts))


def fill_journal(path: Path) -> None:
    first_ms, day_ms = int(FIRST_DAY.timestamp() * 1000), 86_400_000
    need = {"millicpus": 2000, "memory_mib": 4000, "gpus": 0, "scratch_mib": 0}
    with closing(sqlite3.connect(path)) as journal, journal:
        journal.execute("CREATE TEMP TABLE charged (day_ms, account, part, job_group, billionths)")
        for job in range(JOBS):
            started = first_ms + job * DAYS * day_ms // JOBS
            day, cost = started - started % day_ms, 1_000_000 + job * 7919 % 900_000_000
            account, partition, group = f"a{job % ACCOUNTS}", f"p{job // 7 % PARTITIONS}", f"g{job // 3 % GROUPS}"
            record = {"account": account, "group": group, "partition": partition, "submitted": started - 90_000}
            text = json.dumps(record | {"nodes": 1, "need": need, "spot": False, "limit_s": 3600})
            journal.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?)", (day, started, str(job), cost, started + 1, text))
            journal.execute("INSERT INTO charged VALUES (?, ?, ?, ?, ?)", (day, account, partition, group, cost))
        journal.executescript(BOOKS)


@contextmanager
def daemon(nodetide: list[str]) -> Iterator[int]:
    process = subprocess.Popen([nodetide[0], "run", *nodetide[1:]], stderr=subprocess.DEVNULL)
    try:
        while subprocess.run([nodetide[0], "health", *nodetide[1:]], capture_output=True, check=False).returncode:
            if process.poll() is not None:
                sys.exit("the daemon did not start")
            time.sleep(0.2)
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def cpu_seconds(pid: int) -> float:
    """Of the daemon and of the commands that have ended."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK") + os.times().children_user + os.times().children_system


def measure(command: list[str], pid: int) -> str:
    times, cpu_before = [], cpu_seconds(pid)
    for _ in range(REPEATS):
        began = time.monotonic()
        lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.count(b"\n")
        times.append(time.monotonic() - began)
    cpu = (cpu_seconds(pid) - cpu_before) / REPEATS
    return f"median {statistics.median(times):.2f} s, {cpu:.2f} s of CPU, {lines} lines"


def main() -> None:
    month = ["--from", f"{FIRST_DAY:%F}", "--until", f"{FIRST_DAY + timedelta(DAYS - 1):%F}"]
    with tempfile.TemporaryDirectory() as folder:
        write_config(Path(folder))
        nodetide = [sys.argv[1], "--config", f"{folder}/nodetide.toml"]
        with daemon(nodetide):
            pass
        fill_journal(Path(folder, "state", "journal.sqlite"))
        with daemon(nodetide) as pid:
            for words in ["", "--by account --csv", "--by partition", "--by day --json", "--by job --csv"]:
                print(f"spend {words:20}", measure([nodetide[0], "spend", *nodetide[1:], *month, *words.split()], pid))


if __name__ == "__main__":
    main()
