"""What a night with --incremental costs, beside a fresh run: `python3 bench/nights.py BINARY`. It needs strace.

The input is the charging rows in a file for each day of a year. Every night's parts are compared with a fresh run's.
"""

import argparse
import filecmp
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import Command, heading, row
from workloads import BY_MONTH, SESSIONS, input_file

MONTHS = "--route 'year_month(start)'"
JOBS = {
    "`charging`": f"{BY_MONTH} {SESSIONS}",
    "`sum` and `median` by pile and month": f"group {SESSIONS} {MONTHS} --by pile --agg 'sum(kwh), median(kwh)'",
    "`split` by month": f"split {SESSIONS} {MONTHS}",
}
MANY_FILES = 10_000


def seconds(command: Command) -> float:
    started = time.perf_counter()
    subprocess.run([*command, "--quiet", "--no-sync"], check=True)
    return time.perf_counter() - started


def check_same(ours: Path, fresh: Path) -> None:
    names = [sorted(part.name for part in folder.glob("[!.]*")) for folder in (ours, fresh)]
    if names[0] != names[1] or filecmp.cmpfiles(ours, fresh, names[0], shallow=False)[0] != names[0]:
        sys.exit("a night's parts differ from a fresh run's")


def one_more_day(binary: Path, rounds: int, home: Path) -> None:
    days, out, saved, fresh = (home / name for name in ("days", "out", "saved", "fresh"))
    seconds([binary, "split", input_file("charging.csv"), "--route", "left($3, 10)", "-o", days])
    heading("Job", "A fresh run", "The first 365 days", "The last day", "Its share of a fresh run")
    for name, words in JOBS.items():
        job: Command = [binary, *shlex.split(words)]
        first = seconds([*job, *sorted(days.glob("2*"))[:-1], "-o", out, "--incremental"])
        out.rename(saved)
        times = []
        for _ in range(rounds):
            # Links keep the parts' times, so the run need not check their bytes.
            shutil.copytree(saved, out, copy_function=os.link)
            times.append((seconds([*job, days, "-o", fresh]), seconds([*job, days, "-o", out, "--incremental"])))
            check_same(out, fresh)
            for folder in (out, fresh):
                shutil.rmtree(folder)
        shutil.rmtree(saved)
        whole, night = map(statistics.median, zip(*times, strict=True))
        row(name, f"{whole:.2f} s", f"{first:.2f} s", f"{night * 1000:.0f} ms", f"{night / whole:.1%}")


def nothing_new(binary: Path, rounds: int, home: Path) -> None:
    logs, trace = home / "logs", home / "trace"
    logs.mkdir()
    for number in range(MANY_FILES):
        (logs / f"{number}.csv").write_text(f"{number},1,2020-01-01 10:00:00,2020-01-01 11:00:00\n")
    night: Command = [binary, *shlex.split(JOBS["`charging`"]), logs, "-o", home / "totals", "--incremental"]
    first, idle = seconds(night), statistics.median(seconds(night) for _ in range(rounds))
    seconds(["strace", "--follow-forks", "--trace=/^open", "--output", trace, *night])
    heading("Files", "The first run", "A run with nothing new", "Of the files, it opens")
    row(f"{MANY_FILES:,}", f"{first:.2f} s", f"{idle:.2f} s", trace.read_text().count('.csv"'))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        one_more_day(args.binary.resolve(), args.rounds, Path(home))
        nothing_new(args.binary.resolve(), args.rounds, Path(home))


if __name__ == "__main__":
    main()
