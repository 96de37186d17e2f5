"""Jobs on YARN. `scripts/test-cluster` runs these, and each costs it an application."""

import partwise
import polars
import pytest
from helpers import parts, run, script, write

pytestmark = pytest.mark.cluster


def test_functions_and_the_modules_beside_them_run_on_the_cluster():
    write("rules.py", ["def part_of(key, _):", "    return key % 3"])
    write("in.txt", [*range(3000), "x"])
    text = """
        import dataclasses, os, partwise, rules

        @dataclasses.dataclass
        class Total:
            n: int

        def mapper(line):
            assert ("mapreduce_task_attempt_id" in os.environ) == (on == "yarn")
            yield int(line) % 50, Total(int(line))

        job = partwise.Job(mapper, combiner=lambda a, b: Total(a.n + b.n), partitioner=rules.part_of, parts=3)
        for on in ["local", "yarn"]:
            print(job.run("in.txt", output=on, on=on, max_bad=1).counters["rejected"])
    """
    done = run(*script(text))
    assert done.stdout == "1\n1\n", done.stderr
    assert parts("yarn") == parts("local")


def test_an_exception_on_the_cluster_keeps_its_row_and_cause():
    job = partwise.Job(lambda line: [(line, 1 // int(line))])
    with pytest.raises(partwise.Error, match="ZeroDivisionError") as raised:
        job.run(write("in.txt", "110"), output="out", on="yarn")
    assert (raised.value.file, raised.value.line, type(raised.value.__cause__)) == ("in.txt", 3, ZeroDivisionError)


def test_keywords_run_on_the_cluster():
    table = polars.DataFrame({"k": ["a", "b", "a"], "v": [1, 2, 4]})
    assert partwise.group(table, by="k", agg="sum(v)", on="yarn").rows() == [("a", 5), ("b", 2)]


def test_the_wheels_command_runs_on_the_cluster():
    done = run("partwise", "map", write("in.csv", ["v", 1, 2]), "--select", "v + 1 as w", "--on", "yarn")
    assert done.stdout == "w\n2\n3\n", done.stderr
