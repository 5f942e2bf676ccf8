"""Replays the real histories under a budget a fifth above the bill of their dearest period, and under half of that bill.

usage: budget.py NODETIDE BENCHMARK_FOLDER [HISTORY...]
"""

import json
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

# The longest period of which a history has a whole one.
PERIODS = {"alibaba-gpu": "month", "buffalo": "day", "lcg": "day", "metacentrum": "month", "ricc": "day"}
# Of a replay whose history has no dates.
FIRST_DAY = date(2001, 10, 1)
CONFIG = """name = "bench"
cluster = {{ driver = "exec", id = "bench", command = ["true"] }}
cloud = [{{ name = "cloud", driver = "exec", command = ["true"], catalog = {catalog} }}]
[limits]
max_nodes = 100000
max_total_price = 1000000
"""


class Outcome(NamedTuple):
    bills: list[float]
    waits: str


def replay(nodetide: str, folder: Path, history: str, budget: float | None) -> Outcome:
    config, per = CONFIG.format(catalog=json.dumps(str(folder / "catalog.csv"))), PERIODS[history]
    if budget:
        config += f'budget = {{ amount = {budget:.2f}, per = "{per}" }}\n'
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
        print(config, file=file, flush=True)
        command = [nodetide, "simulate", "--config", file.name, "--no-comparisons", "--json"]
        # It exits with 1 if no period's budget would pay for some job.
        done = subprocess.run([*command, folder / f"workloads/{history}.csv"], stdout=subprocess.PIPE, check=False)
    summary = json.loads(done.stdout)
    days = [(FIRST_DAY + timedelta(number), day["bill"]) for number, day in enumerate(summary["by_day"])]
    periods = groupby(days, lambda day: getattr(day[0], per))
    waits = ", ".join(f"{name} {summary[f'{name}_wait_s']:.0f} s" for name in ("median", "mean", "p95"))
    never_ran = summary["jobs"] - summary["jobs_run"]
    return Outcome([sum(bill for _, bill in own) for _, own in periods], f"waits: {waits}; {never_ran} never ran")


def main() -> None:
    nodetide, folder = sys.argv[1], Path(sys.argv[2]).resolve()
    for history in sys.argv[3:] or PERIODS:
        free = replay(nodetide, folder, history, None)
        print(f"{history}, no budget: {free.waits}")
        for share in (1.2, 0.5):
            budget = share * max(free.bills)
            held = replay(nodetide, folder, history, budget)
            used = " ".join(f"{bill / budget:.1%}" for bill in held.bills)
            print(f"  {budget:.0f} a {PERIODS[history]} ({share}): {held.waits}; used: {used}", flush=True)


if __name__ == "__main__":
    main()
