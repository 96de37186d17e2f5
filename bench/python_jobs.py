"""Times the jobs in examples/python beside a plain loop, PySpark and mrjob, and the keywords beside the command.

`bench/run-python` calls it. Each is timed as a whole process, except PySpark, whose JVM is started first.
"""

import argparse
import itertools
import os
import sys
from functools import partial
from pathlib import Path

from compare import Bench, Run, heading, measure, row, same_output
from workloads import HERE, REFERENCES

EXAMPLES = HERE.parent / "examples" / "python"
JOBS = {"charging": "charging", "phone": "phone", "words": "wordcount"}


def functions(name: str, source: Path) -> Run:
    return measure(lambda out: [sys.executable, EXAMPLES / f"{JOBS[name]}.py", source, out, "--quiet", "--no-sync"])


def peer(which: str, name: str, source: Path) -> Run:
    return measure(lambda out: [sys.executable, HERE / "python_peers.py", which, JOBS[name], source, out])


def mrjob(name: str, source: Path) -> Run:
    os.environ["JOB"] = JOBS[name]
    runner = ["--runner", "local", "--no-conf", "--no-bootstrap-mrjob", "--quiet", "--python-bin", sys.executable]
    return measure(lambda out: [sys.executable, HERE / "python_mrjob.py", *runner, "--output-dir", out, source])


def keywords(name: str, times_import: bool) -> Run:
    command, *words = REFERENCES[name].words()
    options = {flag[2:].replace("-", "_"): value for flag, value in zip(words[::2], words[1::2], strict=True)}
    program = f"""import sys, time
started = time.perf_counter()
from partwise import {command}
started = started if {times_import} else time.perf_counter()
{command}(sys.argv[1], output=sys.argv[2], no_sync=True, **{options})
print(time.perf_counter() - started)"""
    return measure(lambda out: [sys.executable, "-c", program, REFERENCES[name].input(), out])


def start_of(source: Path, share: int) -> Path:
    """A file with one in `share` of its lines."""
    path, partial_path = source.with_name(f"1-in-{share}-{source.name}"), source.with_name("partial")
    if not path.exists():
        with open(source, "rb") as lines, open(partial_path, "wb") as out:
            count = sum(1 for _ in lines)
            lines.seek(0)
            out.writelines(itertools.islice(lines, count // share))
        partial_path.rename(path)
    return path


def beside(ours: Run, theirs: Run) -> str:
    return f"{theirs.seconds:.1f} s ({theirs.seconds / ours.seconds:.2f}x)"


def main() -> None:
    suites = ["loop", "spark", "mrjob", "whole", "keywords"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("chosen", nargs="*", help=f"any of {', '.join([*suites, *JOBS])}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--share", type=int, default=5, help="the peers get one in so many rows, and mrjob half of those"
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.chosen) - {*suites, *JOBS}:
        parser.error(f"there is no suite or workload named {unknown.pop()}")
    bench = Bench(args.binary.resolve(), args.rounds)
    suites, names = ([name for name in known if name in args.chosen] or list(known) for known in (suites, JOBS))
    os.environ["PYTHONPATH"] = str(EXAMPLES)

    if peers := [suite for suite in suites if suite in ("loop", "spark")]:
        heading(f"1/{args.share} of", "partwise", *peers)
        for name in names:
            source = start_of(REFERENCES[name].input(), args.share)
            others = [partial(peer, which, name, source) for which in peers]
            ours, *theirs = bench.in_turn(partial(functions, name, source), *others)
            same_output(name, *(run.digest for run in [ours, *theirs]))
            row(f"`{name}`", f"{ours.seconds:.2f} s", *(beside(ours, run) for run in theirs))
    if "mrjob" in suites:
        heading(f"1/{2 * args.share} of", "partwise", "mrjob")
        for name in names:
            source = start_of(REFERENCES[name].input(), 2 * args.share)
            ours, slow = bench.in_turn(partial(functions, name, source), partial(mrjob, name, source))
            row(f"`{name}`", f"{ours.seconds:.2f} s", beside(ours, slow))
    if "whole" in suites:
        heading("Workload", "Python functions")
        for name in names:
            (ours,) = bench.in_turn(partial(functions, name, REFERENCES[name].input()))
            same_output(name, ours.digest, REFERENCES[name].digest)
            row(f"`{name}`", f"{ours.seconds:.1f} s")
    if "keywords" in suites:
        heading("Workload", "The command", "The call", "With the import")
        for name in names:
            calls = [partial(keywords, name, times_import) for times_import in (False, True)]
            plain, *called = bench.in_turn(partial(bench.reference, name), *calls)
            same_output(name, *(run.digest for run in [plain, *called]))
            row(f"`{name}`", f"{plain.seconds:.2f} s", *(f"{run.seconds / plain.seconds:.2f}x" for run in called))


if __name__ == "__main__":
    main()
