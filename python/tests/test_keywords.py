"""The commands as functions: their keywords, their results and their errors."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas
import partwise
import polars
import pyarrow
import pytest
from helpers import parts, run, write


@pytest.fixture
def rows():
    return write("in.csv", ["k,v", "b,2", "a,1.5", "b,"])


@pytest.mark.parametrize("command", ["group", "map", "split", "sort", "run"])
def test_every_long_option_is_a_keyword(command):
    flags = set(re.findall(r"^  (?:-\w,|   ) --([\w-]+)", run("partwise", command, "--help").stdout, re.MULTILINE))
    keywords = set(re.findall(r"^    (\w+): ", getattr(partwise, command).__doc__, re.MULTILINE))
    assert len(flags) > 40
    assert {flag.replace("-", "_") for flag in flags - {"help"}} == {name.rstrip("_") for name in keywords}


def test_a_job_writes_the_commands_bytes(samples):
    run("partwise", "run", "examples/jobs/charging.toml", "-o", "command", check=True)
    result = partwise.run("examples/jobs/charging.toml", output=Path("keywords"))
    assert parts("keywords") == parts("command")
    assert (result.counters["read"], len(result.files), result.files[1]["rows"]) == (17, 12, 3)
    assert "part-r-00011" in repr(result)
    with pytest.raises(partwise.Error, match="holds no rows"):
        result.rows()


def test_rows_are_typed():
    write("in.csv", ["t,n,other", "2020-01-02 03:04:05,7,a", ",,b"])
    select = "t as text, number(n) as n, n / 2 as half, float(n) as f, time(t) as t, date(t) as d, n > 1 as big"
    result = partwise.map("in.csv", select=select)
    assert result.columns == ["text", "n", "half", "f", "t", "d", "big"]
    first = ("2020-01-02 03:04:05", 7, Decimal("3.5"), 7.0, datetime(2020, 1, 2, 3, 4, 5), date(2020, 1, 2), True)
    assert result.rows() == [first, (None,) * 7]
    assert list(map(type, result.rows()[0])) == list(map(type, first))


def test_other_libraries_read_a_result_any_number_of_times(rows):
    result = partwise.group(rows, by="k", agg="sum(v) as v")
    assert polars.DataFrame(result).rows() == duckdb.sql("FROM result").fetchall() == result.rows()
    assert pyarrow.table(result).to_pydict() == {"k": ["a", "b"], "v": [Decimal("1.5"), 2]}
    assert partwise.group(result, agg="sum(v)").rows() == [(Decimal("3.5"),)]


def test_copied_routed_and_laid_out_rows_are_held_too(rows):
    assert partwise.sort(rows, order_by="k").rows() == [("a", "1.5"), ("b", "2"), ("b", None)]
    assert partwise.split(rows, route="k").rows() == [("a", "a", "1.5"), ("b", "b", "2"), ("b", "b", None)]
    routed = partwise.group(rows, parts=3, route="length(k)", by="k", agg="count(*) as part")
    assert (routed.columns, routed.rows()) == (["part_", "k", "part"], [(1, "a", 1), (1, "b", 2)])
    assert partwise.group(rows, by="k", agg="count(*) as n", line="{k}={n}").rows() == [("a=1",), ("b=2",)]
    assert partwise.sort(write("lines.txt", ["b,x", "a"]), order_by="$0").rows() == [("a",), ("b,x",)]
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "lines.txt"]


def test_a_result_may_have_no_rows(rows):
    nothing = partwise.group(rows, by="k", where="k = 'z'")
    assert (nothing.columns[0], nothing.rows(), len(polars.DataFrame(nothing))) == ("k", [], 0)
    assert repr(nothing).endswith("(0 rows)")
    assert partwise.split(rows, route="k", where="k = 'z'").rows() == []
    assert partwise.map(write("empty.csv", [])).rows() == []


def test_a_result_shows_its_first_rows_as_text():
    result = partwise.map(write("in.csv", ["k,n", "北,1", *["<b>,2"] * 30]))
    assert repr(result).splitlines()[:3] == ["k    n", "北   1", "<b>  2"]
    assert repr(result).endswith("(the first 20 of 31 rows)")
    assert "<td>&lt;b&gt;</td>" in result._repr_html_()


@pytest.mark.parametrize("make", [polars.DataFrame, pyarrow.table, pandas.DataFrame])
def test_a_table_is_an_input(make):
    table = make({"k": ["a", "b", "a"], "v": [1, 2, 4]})
    assert partwise.group(table, by="k", agg="sum(v)").rows() == [("a", 5), ("b", 2)]
    assert partwise.group([table, table], table, agg="sum(v)").rows() == [(21,)]
    assert partwise.sort(table, order_by="number(v) desc").rows() == [("a", 4), ("b", 2), ("a", 1)]


def test_a_table_keeps_the_types_that_parquet_lacks():
    frame = polars.DataFrame({"k": polars.Series(["x", "y"], dtype=polars.Categorical), "none": None, "l": [[1], []]})
    assert partwise.map(frame).rows() == [("x", None, [1]), ("y", None, [])]
    table = pyarrow.table(
        {"t": pyarrow.array([60], pyarrow.timestamp("s", "UTC")), "d": pyarrow.array([86_400_000], pyarrow.date64())}
    )
    assert partwise.map(table).rows() == [(datetime(1970, 1, 1, 0, 1, tzinfo=timezone.utc), date(1970, 1, 2))]
    assert partwise.map(table.slice(0, 0)).columns == ["t", "d"]


def test_an_error_in_a_table_names_its_row():
    table = pyarrow.table({"v": ["1"] * 300_000 + ["x"]})
    with pytest.raises(partwise.Error, match="^<Table>, row 300001: ") as raised:
        partwise.group(table, agg="sum(v)")
    assert (raised.value.file, raised.value.line) == ("<Table>", 300_001)
    with pytest.raises(partwise.Error, match="cannot read the table <Series>"):
        partwise.map(polars.Series([1]))


def test_text_stays_text():
    write("--overwrite", ['k,"Total, kWh"', "-x,1", '"a,\'b",2', "--,3"])
    result = partwise.group("--overwrite", by="k", agg="-sum(v)", rename={"Total, kWh": "v"}, null="--")
    assert set(result.rows()) == {(None, -3), ("-x", -1), ("a,'b", -2)}
    partwise.split("--overwrite", route="'p'", expect=["x,y"], header=True, output="-o")
    assert [file["part"] for file in json.loads(Path("-o/.partwise.json").read_text())["files"]] == ["p", "x,y"]
    assert partwise.map(Path(write("-", ["k", "1"]))).rows() == [("1",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"orderby": "k"}, "no option `orderby`; did you mean `order_by`"),
        ({"trim": "yes"}, "takes True or False"),
        ({"top": True}, "takes a str, an int or a path"),
        ({"where": ["a", "b"]}, "takes a str, an int or a path"),
        ({"columns": ["a,b", "c"]}, "cannot hold a comma"),
        ({"overwrite": True}, "needs an `output`"),
        ({"compress": "gzip"}, "needs an `output`"),
        ({"partition_by": "k"}, "pass output="),
        ({"agg": {"k": "max(v)"}}, "takes a str, an int or a path"),
        ({"memory": "lots"}, "give a size"),
        ({"max_bad": 1}, r"pass rejects=\.\.\."),
        ({"agg": "sum(w)"}, "has no column 'w'"),
    ],
)
def test_a_mistake_is_refused(rows, options, message):
    with pytest.raises(partwise.Error, match=message):
        partwise.group(rows, by="k", **options)


@pytest.mark.parametrize("inputs", [(), ([],), (None,), (3,)])
def test_stdin_is_never_read_unasked(inputs):
    with pytest.raises(partwise.Error, match="input"):
        partwise.group(*inputs, agg="count(*)")


def test_an_error_is_data_and_advises_keywords():
    write("in.csv", ["k,v", "a,1", "a,x"])
    with pytest.raises(partwise.Error, match="pass max_bad=") as raised:
        partwise.group("in.csv", agg="sum(v)", output="out.csv")
    assert (raised.value.file, raised.value.line, raised.value.column) == ("in.csv", 3, "v")
    assert partwise.group("in.csv", agg="sum(v)", max_bad=1, rejects="bad.jsonl").rows() == [(1,)]


def test_each_run_writes_its_report(rows):
    for agg, status in [("sum(v)", "done"), ("sum(", "failed"), ("sum(v)", "done"), ("sum(k)", "failed")]:
        try:
            partwise.group(rows, agg=agg, report="report.json")
        except partwise.Error:
            assert status == "failed"
        assert json.loads(Path("report.json").read_text())["status"] == status


def test_a_warning_names_the_callers_line():
    write("in.csv", ["k,v", "a,1", "a ,2"])
    with pytest.warns(partwise.JobWarning, match="trim") as caught:
        partwise.group("in.csv", by="k")
    assert caught[0].filename == __file__


def test_a_dry_run_writes_nothing(rows):
    result = partwise.split(rows, route="k", output="out", dry_run=True, quiet=True)
    assert [(file["part"], file["rows"]) for file in result.files] == [("a", 1), ("b", 2)]
    assert not Path("out").exists()


def test_jobs_run_side_by_side(rows):
    with ThreadPoolExecutor(4) as threads:
        totals = threads.map(lambda n: partwise.group(rows, agg=f"count(k) * {n}").rows(), range(8))
    assert list(totals) == [[(3 * n,)] for n in range(8)]


def test_an_incremental_run_counts_each_row_once():
    Path("logs").mkdir()
    job = {"route": "k", "agg": "sum(v), median(v)"}
    for night, (lines, read) in enumerate([(["a,1", "b,2"], 2), (["a,4"], 1), ([], 0)]):
        write(f"logs/{night}.csv", ["k,v", *lines])
        assert partwise.group("logs", **job, output="nightly", incremental=True).counters["read"] == read
    partwise.group("logs", **job, output="fresh")
    assert parts("nightly") == parts("fresh")
    assert partwise.group("logs", **job, output="nightly", incremental=True, dry_run=True).counters["read"] == 0
    write("logs/0.csv", ["k,v", "c,9"])
    with pytest.raises(partwise.Error, match="(?s)logs/0.csv.*overwrite=True"):
        partwise.group("logs", **job, output="nightly", incremental=True)


def test_an_incremental_run_needs_files_and_an_output(rows):
    write("job.toml", ["command = 'group'", "route = 'k'", "agg = 'count(*)'", "incremental = true"])
    with pytest.raises(partwise.Error, match="a table"):
        partwise.run("job.toml", polars.DataFrame({"k": ["a"]}), output="out")
    with pytest.raises(partwise.Error, match="pass output="):
        partwise.run("job.toml", rows)
    with pytest.raises(partwise.Error, match="`incremental` does not apply to a job of Python functions"):
        partwise.Job(lambda line: [line]).run(rows, output="out", incremental=True)
    assert not Path("out").exists()
