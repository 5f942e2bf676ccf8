"""Makes a second benchmark folder, whose suite `open` has made-up pipelines and random cuts of the real histories.

usage: other_loads.py BENCHMARK_FOLDER NEW_FOLDER SEED      with numpy and scipy, which the peers' models need
"""

import csv
import math
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

DAY = 86400
HEADER = ["id", "submit", "run", "nodes", "cpus", "memory_mib", "gpus", "limit", "group"]
LONGEST_CUT = 6000


class Step(NamedTuple):
    cpus: int
    memory_mib: int
    seconds: int


class Job(NamedTuple):
    submit: float
    run: float
    step: Step


MIXED = [Step(1, 2048, 30), Step(4, 8192, 200), Step(2, 6000, 60), Step(8, 30000, 400), Step(1, 1000, 10)]
SHORT = [Step(2, 4000, 8), Step(2, 4000, 25), Step(4, 8000, 90), Step(2, 4000, 15), Step(4, 8000, 40)]
ALIKE = [Step(4, 14000, seconds) for seconds in (300, 100, 600, 50, 200, 400)]


def around(median: float, sigma: float) -> float:
    return median * math.exp(random.gauss(0, sigma))


def arrivals(mean_gap: float, days: int) -> Iterator[float]:
    time = 0.0
    while time < days * DAY:
        yield time
        time += random.expovariate(1 / mean_gap)


def in_stages(steps: list[Step], mean_gap: float, days: int, pause: float) -> Iterator[Job]:
    """Each step begins when all samples have ended the last."""
    for time in arrivals(mean_gap, days):
        samples = 1 + int(around(40, 0.9))
        for step in steps:
            runs = [around(step.seconds, 0.5) for _ in range(samples)]
            yield from (Job(time + index / 10, run, step) for index, run in enumerate(runs))
            time += max(runs) + pause


def in_chains(steps: list[Step], samples: int, longest_pause: float) -> Iterator[Job]:
    """Each sample goes through the steps by itself."""
    for start in arrivals(4500, 2):
        for sample in range(1 + int(around(samples, 0.9))):
            time = start + 2 * sample
            for step in steps:
                run = around(step.seconds, 0.5)
                yield Job(time, run, step)
                time += run + random.uniform(2, longest_pause)


def in_bursts(mean_gap: float, jobs: int, sigma: float) -> Iterator[Job]:
    for time in arrivals(mean_gap, 2):
        step = random.choice(MIXED)
        yield from (Job(time, around(step.seconds, sigma), step) for _ in range(1 + int(around(jobs, 1))))


def as_rows(jobs: Iterator[Job]) -> Iterator[list[object]]:
    for number, (submit, run, step) in enumerate(sorted(jobs), 1):
        yield [number, int(submit), max(1, int(run)), 1, step.cpus, step.memory_mib, 0, 7200, f"g{step.seconds}"]


def cut(workload: Path) -> Iterator[list[object]]:
    """A third of the jobs, cut off an hour after the last arrival as the whole was."""
    rows = list(csv.reader(workload.read_text().splitlines()))[1:]
    length = min(len(rows) // 3, LONGEST_CUT)
    rows = rows[random.randrange(len(rows) - length) :][:length]
    first, end = int(rows[0][1]), int(rows[-1][1]) + 3600
    for name, submit, run, *rest in rows:
        yield [name, int(submit) - first, min(int(run), end - int(submit)), *rest]


def main(source: Path, target: Path) -> None:
    loads = {
        "stages": as_rows(in_stages(MIXED, 7000, 2, 100)),
        "short-stages": as_rows(in_stages(SHORT, 3000, 1, 15)),
        "chains": as_rows(in_chains(MIXED, 30, 60)),
        "alike-chains": as_rows(in_chains(ALIKE, 10, 20)),
        "bursts": as_rows(in_bursts(2500, 60, 0.25)),
        "singles": as_rows(in_bursts(200, 0, 1)),
    }
    with (source / "cases.csv").open() as file:
        histories = [case["workload"] for case in csv.DictReader(file) if case["suite"] == "open"]
    loads |= {f"cut-{name}": cut(source / "workloads" / f"{name}.csv") for name in histories}
    (target / "workloads").mkdir(parents=True)
    # The referee reads the folder that it lies in.
    shutil.copytree(source / "referee", target / "referee")
    shutil.copy(source / "catalog.csv", target)
    cases = ["case,suite,workload,max_nodes,max_total_price", *(f"{name},open,{name},," for name in loads)]
    (target / "cases.csv").write_text("\n".join(cases) + "\n")
    for name, rows in loads.items():
        with (target / "workloads" / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([HEADER, *rows])
    with (target / "baselines.csv").open("w") as baselines:
        subprocess.run([sys.executable, "-B", "-m", "referee", "peers", "open"], cwd=target, stdout=baselines, check=True)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    random.seed(int(sys.argv[3]))
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
