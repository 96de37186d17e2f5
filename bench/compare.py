"""Times partwise and its peers in turn, checks partwise's output, and prints Markdown tables. `bench/run` calls it.

partwise is timed as a whole process, a peer for its query alone. No peer syncs its output, so partwise runs with
--no-sync. Inputs are made once and read warm.
"""

import argparse
import hashlib
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tables import Table
from workloads import HERE, REFERENCES, SHAPES, duckdb

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    mib: int
    digest: str
    busy_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib} MiB"


def measure(command: Callable[[Path], Command], skips_header: bool = False, keeps: Path | None = None) -> Run:
    """Runs a command that fills a folder, which `keeps` may give a place. If it prints a number, that is its time."""
    with tempfile.TemporaryDirectory() as folder:
        out, whole = Path(folder, "out"), hashlib.sha256()
        started = time.perf_counter()
        with subprocess.Popen(command(out), stdout=subprocess.PIPE) as child:
            said = child.stdout.read().split() if child.stdout else []
            _, status, usage = os.wait4(child.pid, 0)
        seconds = float(said[-1]) if said else time.perf_counter() - started
        if status:
            sys.exit(f"failed: {shlex.join(map(str, command(out)))}")
        if any(out.glob("month=*/part-m-*.parquet")):
            whole.update(
                duckdb(f"""SELECT month::INT, count(*), sum(pile::INT * kwh), sum(epoch_ms(start)), sum(epoch_ms("end"))
                FROM read_parquet('{out}/*/*.parquet', hive_partitioning=true) GROUP BY 1 ORDER BY 1""")
            )
        for part in sorted(path for path in out.glob("[!._]*") if path.is_file()):
            with open(part, "rb") as rows:
                if skips_header:
                    rows.readline()
                while block := rows.read(1 << 20):
                    whole.update(block)
        if keeps and not keeps.exists():
            out.rename(keeps)
        return Run(seconds, usage.ru_maxrss // 1024, whole.hexdigest(), usage.ru_utime + usage.ru_stime)


def peer_command(name: str, workload: str, *sources: Path) -> Callable[[Path], Command]:
    return lambda out: [sys.executable, "-B", HERE / "peers.py", name, workload, out, *sources]


def peer(name: str, workload: str, *sources: Path) -> Run:
    return measure(peer_command(name, workload, *sources))


def gnu_sort(source: Path) -> Run:
    script = 'mkdir "$2" && LC_ALL=C exec sort -s -S 256M -t, -k3,3 "$1" -o "$2/sorted"'
    return measure(lambda out: ["sh", "-c", script, "sh", source, out])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def same_output(name: str, *digests: str) -> None:
    if len(set(digests)) > 1:
        sys.exit(f"{name}: wrong output")


@dataclass(frozen=True)
class Bench:
    binary: Path
    rounds: int

    def in_turn(self, *contenders: Callable[[], Run]) -> list[Run]:
        """Each contender's median time and highest peak."""
        results = []
        for runs in zip(*([contender() for contender in contenders] for _ in range(self.rounds)), strict=True):
            middle = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
            results.append(replace(middle, mib=max(run.mib for run in runs)))
        return results

    def command(self, job: Command, source: Path, syncs: bool = False) -> Callable[[Path], Command]:
        syncing = [] if syncs else ["--no-sync"]
        return lambda out: [self.binary, *job, source, "-o", out, "--quiet", *syncing]

    def partwise(self, job: Command, source: Path, skips_header: bool = False, syncs: bool = False) -> Run:
        return measure(self.command(job, source, syncs), skips_header)

    def reference(self, name: str, *options: str, syncs: bool = False, scale: tuple[int, int] = (1, 1)) -> Run:
        workload = REFERENCES[name]
        run = self.partwise([*workload.words(scale), *options], workload.input(scale), syncs=syncs)
        if scale == (1, 1):
            same_output(name, run.digest, workload.digest)
        return run

    def example(self, name: str) -> Run:
        program, workload = self.binary.parent / "examples" / name, REFERENCES[name]
        run = measure(lambda out: [program, workload.input(), out, "--quiet", "--no-sync"])
        same_output(name, run.digest, workload.digest)
        return run

    def peers(self, names: list[str]) -> None:
        heading("Workload", "partwise", "DuckDB", "Polars", "ClickHouse", "Lead")
        for name in names:
            others = [
                partial(peer, each, name, REFERENCES[name].input(), *REFERENCES[name].tables())
                for each in ("duckdb", "polars", "clickhouse")
            ]
            ours, *theirs = self.in_turn(partial(self.reference, name), *others)
            row(f"`{name}`", ours, *theirs, f"{min(run.seconds for run in theirs) / ours.seconds:.1f}x")

    def shapes(self, names: list[str]) -> None:
        heading("Shape", "partwise", "DuckDB", "Lead")
        for name in names:
            shape = SHAPES[name]
            source = shape.input(name)
            ours, theirs = self.in_turn(
                partial(self.partwise, shape.job(), source, True), partial(peer, "duckdb", shape.sql(source), source)
            )
            same_output(name, ours.digest, theirs.digest)
            row(f"`{name}`", ours, theirs, f"{theirs.seconds / ours.seconds:.1f}x")

    def tables(self, seeds: range) -> None:
        heading("Seed", "Job", "partwise", "DuckDB", "Polars", "Lead")
        leads = []
        for table in map(Table.draw, seeds):
            with tempfile.TemporaryDirectory() as folder:
                source, kept = Path(folder, "table.csv"), [Path(folder, name) for name in ("ours", "theirs")]
                table.write(source)
                ours, *theirs = self.in_turn(
                    partial(measure, self.command(table.job(), source), keeps=kept[0]),
                    partial(measure, peer_command("duckdb", table.sql(source), source), keeps=kept[1]),
                    partial(peer, "polars", str(table.seed), source),
                )
                if duckdb(table.differences(kept[0] / "part-*", kept[1] / "rows.csv")).strip() != b"[(0,)]":
                    sys.exit(f"table {table.seed}: wrong output")
            leads.append(min(run.seconds for run in theirs) / ours.seconds)
            row(table.seed, table, ours, *theirs, f"{leads[-1]:.1f}x")
        print(f"\nThe median lead is {statistics.median(leads):.1f}x, and the least {min(leads):.1f}x.")

    def settings(self, names: list[str]) -> None:
        heading("Workload", "Default", "One thread", "Gain from all threads", "With syncing", "`--memory 64M`")
        for name in names:
            run = partial(self.reference, name)
            default, single, synced, small = self.in_turn(
                run, partial(run, "--threads", "1"), partial(run, syncs=True), partial(run, "--memory", "64M")
            )
            gain = f"{single.seconds / default.seconds:.2f}x"
            row(
                f"`{name}`",
                f"{default.seconds:.2f} s",
                f"{single.seconds:.2f} s",
                gain,
                f"{synced.seconds:.2f} s",
                small,
            )

    def serial(self, names: list[str]) -> None:
        """All the time in which one of two threads does no work is taken as serial, whatever it waits for."""
        heading("Workload", "Work", "Waiting", "Serial share", "Estimated gain from 32 cores")
        for name in names:
            (run,) = self.in_turn(partial(self.reference, name, "--threads", "2"))
            waiting = max(2 * run.seconds - run.busy_seconds, 0)
            share = waiting / run.busy_seconds
            gain = 1 / (share + (1 - share) / 32)
            row(f"`{name}`", f"{run.busy_seconds:.2f} s", f"{waiting * 1000:.0f} ms", f"{share:.1%}", f"{gain:.0f}x")

    def others(self) -> None:
        heading("This", "Takes", "Beside", "Which takes", "Ratio")
        ours, theirs = self.in_turn(
            partial(self.reference, "sort", "--memory", "256M"), partial(gnu_sort, REFERENCES["sort"].input())
        )
        same_output("sort", ours.digest, theirs.digest)
        row("`sort --memory 256M`", ours, "`LC_ALL=C sort -s -S 256M`", theirs, f"{ours.seconds / theirs.seconds:.2f}")
        for name in ("charging", "phone"):
            ours, theirs = self.in_turn(partial(self.example, name), partial(self.reference, name))
            row(f"The library's `{name}`", ours, "the command", theirs, f"{ours.seconds / theirs.seconds:.2f}")
        job, sample = REFERENCES["charging"].words(), HERE.parent / "samples" / "charges.csv"
        plain, synced = self.in_turn(
            partial(self.partwise, job, sample), partial(self.partwise, job, sample, syncs=True)
        )
        times = [f"{run.seconds * 1000:.1f} ms" for run in (plain, synced)]
        row(
            "`charging` on the sample",
            times[0],
            "the same with syncing",
            times[1],
            f"{plain.seconds / synced.seconds:.2f}",
        )

    def scale(self, names: list[str]) -> None:
        heading("Workload", "`--memory`", "Input as above", "Ten times the rows and keys", "Growth")
        for name in names:
            digests = []
            for memory in ("8G", "256M"):
                run = partial(self.reference, name, "--memory", memory)
                small, large = self.in_turn(run, partial(run, scale=(10, 10)))
                row(f"`{name}`", memory, small, large, f"{large.seconds / small.seconds:.1f}x")
                digests.append(large.digest)
            # No other program's digest is at hand for this size, so a run with other spills stands in.
            same_output(name, *digests)


def main() -> None:
    suites = ["peers", "shapes", "settings", "others", "serial", "scale", "tables"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("chosen", nargs="*", help=f"any of {', '.join([*suites, *REFERENCES, *SHAPES])}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="the first of the seeds that `tables` draws from")
    parser.add_argument("--count", type=int, default=50, help="how many tables it draws")
    args = parser.parse_intermixed_args()
    if unknown := set(args.chosen) - {*suites, *REFERENCES, *SHAPES}:
        parser.error(f"there is no suite or workload named {unknown.pop()}")
    bench = Bench(args.binary.resolve(), args.rounds)
    references, shapes = ([name for name in names if name in args.chosen] for names in (REFERENCES, SHAPES))
    chosen = [suite for suite in suites if suite in args.chosen]
    chosen = chosen or ["peers"] * bool(references) + ["shapes"] * bool(shapes) or suites[:-3]
    for suite in chosen:
        if suite == "others":
            bench.others()
        elif suite == "tables":
            bench.tables(range(args.seed, args.seed + args.count))
        elif suite == "shapes":
            bench.shapes(shapes or list(SHAPES))
        else:
            getattr(bench, suite)(references or list(REFERENCES))


if __name__ == "__main__":
    main()
