"""Other tools read what partwise writes, and it reads theirs: formats.py BINARY, in an empty folder."""

import csv
import json
import random
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal
from glob import glob

import duckdb
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.dataset
import pyarrow.parquet as pq

NAMES = ["key", "amount", "n", "start"]
# In key order.
ROWS = [
    ("007", Decimal("0.10"), 1, datetime(2020, 1, 3, 14, 30)),
    ("7", Decimal("-1234567890.12"), 13800138000, datetime(2020, 2, 29, 23, 59, 59)),
    ("=1+1", Decimal("2.50"), -3, datetime(1999, 12, 31, 0, 0, 1)),
    ('a,"b"\n\tc', None, None, None),
    ("北门 😀", Decimal("40.00"), 0, datetime(2038, 1, 19, 3, 14, 8)),
]
# No float holds it.
WIDE = ("龙", Decimal("123456789012345678901234567890123456.78"), 2**63 - 1, datetime(2020, 1, 1, 0, 0, 0, 123456))
SCHEMA = pa.schema(zip(NAMES, [pa.string(), pa.decimal128(38, 2), pa.int64(), pa.timestamp("us")], strict=True))
COLUMNS = dict(zip(NAMES, ["VARCHAR", "DECIMAL(38,2)", "BIGINT", "TIMESTAMP"], strict=True))
JOB = ["group", "--by", "key", "--agg", "sum(amount) as amount, sum(n) as n, min(time(start)) as start"]


def partwise(*arguments):
    return subprocess.run([sys.argv[1], *arguments, "--quiet"], check=True, stdout=subprocess.PIPE).stdout


def table_of(rows):
    return pa.Table.from_pylist([dict(zip(NAMES, row, strict=True)) for row in rows], SCHEMA)


def rows_of(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def same(found, expected):
    assert found == expected, f"\nfound    {found}\nexpected {expected}"


def we_read(path):
    lines = partwise(*JOB, path, "--format", "jsonl").splitlines()
    rows = [json.loads(line, parse_float=Decimal).values() for line in lines]
    return [(key, amount, n, start and datetime.fromisoformat(start)) for key, amount, n, start in rows]


def we_write(path, *options):
    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([NAMES, *ROWS, WIDE])
    partwise(*JOB, "rows.csv", "-o", path, "--overwrite", *options)
    return path


def test_they_read_our_parquet_with_exact_decimals():
    for options in [[], ["--compress", "gzip"], ["--compress", "zstd"]]:
        table = pq.read_table(we_write("ours.parquet", *options), page_checksum_verification=True)
        same((table.schema, rows_of(table)), (SCHEMA, [*ROWS, WIDE]))
        same(duckdb.sql("from 'ours.parquet'").fetchall(), [*ROWS, WIDE])


def test_they_read_our_parquet_parts_as_one_data_set():
    we_write("parts", "--route", "coalesce(year(start), 0)", "--name", "year={part}/data.parquet", "--expect", "1066")
    expected = [(*row, row[3].year if row[3] else 0) for row in [*ROWS, WIDE]]
    same(rows_of(pq.read_table("parts").sort_by("key")), expected)
    same(
        duckdb.sql("from read_parquet('parts/*/*.parquet', hive_partitioning = true) order by key").fetchall(), expected
    )


def test_they_read_our_text_formats():
    for name in ["ours.csv", "ours.tsv", "ours.csv.gz", "ours.csv.zst"]:
        delimiter = "\t" if name.endswith("tsv") else ","
        read = f"read_csv('{we_write(name)}', header = true, auto_detect = false, delim = '{delimiter}', columns = {COLUMNS})"
        same(duckdb.sql(f"from {read}").fetchall(), [*ROWS, WIDE])
        parsing = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
        table = pyarrow.csv.read_csv(
            name, parse_options=parsing, convert_options=pyarrow.csv.ConvertOptions(column_types=SCHEMA)
        )
        same(rows_of(table), [*ROWS, WIDE])
    same(
        duckdb.sql(f"from read_json('{we_write('ours.jsonl')}', columns = {COLUMNS}) limit {len(ROWS)}").fetchall(),
        ROWS,
    )


def test_openpyxl_reads_our_workbook_with_text_as_text():
    header, *rows, wide = openpyxl.load_workbook(we_write("ours.xlsx")).active.iter_rows()
    same([cell.value for cell in header], NAMES)
    same([row[0].data_type for row in rows], ["s"] * len(ROWS))
    same(
        [[cell.value for cell in row] for row in rows],
        [[key, amount and float(amount), *rest] for key, amount, *rest in ROWS],
    )
    same([cell.value for cell in wide], [WIDE[0], str(WIDE[1]), str(WIDE[2]), WIDE[3].isoformat()])


def test_we_read_pyarrows_parquet():
    encodings = {"key": "DELTA_BYTE_ARRAY", "n": "DELTA_BINARY_PACKED"}
    for options in [
        *({"compression": codec} for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
        {"row_group_size": 2, "data_page_version": "2.0"},
        {"use_dictionary": False, "column_encoding": encodings},
        {"use_deprecated_int96_timestamps": True},
    ]:
        pq.write_table(table_of([WIDE, *ROWS]), "arrow.parquet", **options)
        same(we_read("arrow.parquet"), [*ROWS, WIDE])


def test_a_sort_keeps_the_types_of_pyarrows_parquet():
    table = table_of([WIDE, *ROWS])
    for name, kind in [
        ("f", pa.float32()),
        ("u", pa.uint8()),
        ("b", pa.bool_()),
        ("day", pa.date32()),
        ("utc", pa.timestamp("ms", "UTC")),
    ]:
        table = table.append_column(
            name, pa.array([0, 1, None, 200, 3, 4], pa.int32() if name == "day" else pa.int64()).cast(kind)
        )
    pq.write_table(table, "typed.parquet")
    partwise("sort", "typed.parquet", "--order-by", "key", "-o", "sorted.parquet")
    same(pq.read_table("sorted.parquet"), table.sort_by("key"))


def test_we_read_what_duckdb_writes():
    db = duckdb.connect()
    db.register("rows", table_of([WIDE, *ROWS]))
    for name in ["duck.parquet", "duck.csv", "duck.csv.gz", "duck.csv.zst"]:
        db.sql(f"copy rows to '{name}'")
        same(we_read(name), [*ROWS, WIDE])
    db.sql("copy (select * replace (amount::DECIMAL(12,2) as amount) from rows where key != '龙') to 'narrow.parquet'")
    db.sql("copy (from 'narrow.parquet') to 'duck.jsonl' (format json)")
    same([we_read("narrow.parquet"), we_read("duck.jsonl")], [ROWS, ROWS])


def test_we_read_openpyxls_workbook():
    for epoch in [openpyxl.utils.datetime.WINDOWS_EPOCH, openpyxl.utils.datetime.MAC_EPOCH]:
        book = openpyxl.Workbook()
        book.epoch = epoch
        for row in [["A title"], [], NAMES, *reversed(ROWS)]:
            book.active.append(row)
        for cell in book.active["A"]:
            cell.data_type = "s"
        book.save("theirs.xlsx")
        same(we_read("theirs.xlsx"), ROWS)


FOLDER_VALUES = [
    "Harbour",
    "harbour",
    "HARBOUR",
    "a=b",
    "x/y",
    "50%",
    "%41",
    None,
    "NULL",
    "北 门",
    "1+1",
    "end.",
    "a:b*",
]


def failure(*arguments):
    run = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True, check=False)
    assert run.returncode == 1 and "panicked" not in run.stderr, run
    return run.stderr


def objects(*arguments):
    return [json.loads(line) for line in partwise(*arguments, "--format", "jsonl").splitlines()]


def test_they_read_our_hive_folders_with_one_schema_after_an_update():
    def write(rows, *options):
        with open("rows.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["c", "n", "v", "t"], *rows])
        select = "number(n) as n, number(v) as v, float(v) as f, date(t) as d, time(t) as t"
        partwise(
            "map", "rows.csv", "--select", select, "--partition-by", "c", "--format", "parquet", "-o", "hive", *options
        )

    when = datetime(2020, 1, 3, 14, 30)
    rows = [(c, n, Decimal(n), when) for n, c in enumerate(FOLDER_VALUES)]
    write(rows)
    rows.append(("late", 99, Decimal("0.25"), when))
    write(rows[-1:], "--update")
    expected = [(n, v, float(v), date(2020, 1, 3), t, c) for c, n, v, t in rows]
    same(len({pq.read_schema(path) for path in glob("hive/*/*.parquet")}), 1)
    same(rows_of(pyarrow.dataset.dataset("hive", partitioning="hive").to_table().sort_by("n")), expected)
    same(duckdb.sql("from read_parquet('hive/*/*.parquet', hive_partitioning = true) order by n").fetchall(), expected)
    same(pl.read_parquet("hive/*/*.parquet", hive_partitioning=True).sort("n").rows(), expected)


def test_we_read_their_hive_folders():
    values = [value for value in FOLDER_VALUES if value != "NULL"]
    table = pa.table({"c": values, "n": range(len(values))})
    pq.write_to_dataset(table, "by-arrow", partition_cols=["c"])
    duckdb.from_arrow(table).write_parquet("by-duck", partition_by=["c"])
    pl.from_arrow(table).write_parquet("by-polars", partition_by="c")
    for folder in ["by-arrow", "by-duck", "by-polars"]:
        same([row["c"] for row in objects("sort", folder, "--order-by", "number(n)", "--select", "c")], values)


def random_value(kind, rng):
    if rng.random() < 0.2:
        return None
    if pa.types.is_map(kind):
        return [(f'k"{at}', random_value(kind.item_type, rng)) for at in range(rng.randrange(3))]
    if pa.types.is_list(kind):
        return [random_value(kind.value_type, rng) for _ in range(rng.randrange(4))]
    if pa.types.is_struct(kind):
        return {field.name: random_value(field.type, rng) for field in kind}
    choices = {
        pa.string(): ["", "a", 'q"\\\n', "北"],
        pa.int64(): [0, -7, 2**62],
        pa.float64(): [0.1, -2.5],
        pa.bool_(): [True, False],
    }
    return rng.choice(choices[kind])


def test_nested_columns_are_read_as_json_and_copied_whole():
    rng = random.Random(1)
    point = pa.struct([("x", pa.float64()), ("tags", pa.list_(pa.string())), ("on", pa.bool_())])
    kinds = {
        "l": pa.list_(pa.list_(pa.int64())),
        "s": point,
        "ls": pa.list_(point),
        "m": pa.map_(pa.string(), pa.list_(point)),
    }
    columns = {name: pa.array([random_value(kind, rng) for _ in range(1500)], kind) for name, kind in kinds.items()}
    table = pa.table({"n": range(1499, -1, -1), **columns})
    pq.write_table(table, "nested-arrow.parquet", row_group_size=1000, data_page_size=500)
    duckdb.from_arrow(table).write_parquet("nested-duck.parquet")
    pl.from_arrow(table.drop_columns("m")).write_parquet("nested-polars.parquet")
    for path in glob("nested-*.parquet"):
        theirs = pq.read_table(path)
        found = [{name: text and json.loads(text) for name, text in row.items()} for row in objects("map", path)]
        assert found == theirs.to_pylist(maps_as_pydicts="strict"), path
        partwise("sort", path, "--order-by", "number(n)", "-o", "copy.parquet", "--overwrite")
        assert pq.read_table("copy.parquet").to_pylist() == theirs.to_pylist()[::-1], path
        partwise("map", path, "-o", "copy.parquet", "--overwrite")
        assert pq.read_table("copy.parquet").to_pylist() == theirs.to_pylist(), path


def test_we_read_each_type_that_they_write():
    columns = {
        "-7::TINYINT": "-7",
        "2147483647::UINTEGER": "2147483647",
        "18446744073709551615::UBIGINT": "18446744073709551615",
        "1.50::DECIMAL(4,2)": "1.50",
        "-1.5::DECIMAL(18,1)": "-1.5",
        "1.5::DECIMAL(38,20)": "1.50000000000000000000",
        "0.1::FLOAT": "0.1",
        "0.1::DOUBLE": "0.1",
        "true": "true",
        "'北'": "北",
        "'a'::BLOB": "a",
        "DATE '1969-12-31'": "1969-12-31",
        "TIME '14:30:00.25'": "14:30:00.25",
        "TIMESTAMP_MS '2020-01-03 14:30:00.5'": "2020-01-03T14:30:00.5",
        "TIMESTAMP_NS '2020-01-03 14:30:00.000000001'": "2020-01-03T14:30:00.000000001",
        "TIMESTAMPTZ '2020-01-03 14:30:00+01'": "2020-01-03T13:30:00Z",
    }
    select = ", ".join(f"if(range = 1, null, {value}) as c{at}" for at, value in enumerate(columns))
    duckdb.sql(f"copy (select {select} from range(3)) to 'types-duck.parquet'")
    duckdb.sql("copy (from 'types-duck.parquet') to 'types-duck-2.parquet' (parquet_version v2)")
    pq.write_table(pq.read_table("types-duck.parquet"), "types-arrow.parquet")
    pl.read_parquet("types-duck.parquet").write_parquet("types-polars.parquet")
    for path in glob("types-*.parquet"):
        spelled = list(columns.values())
        same([list(row.values()) for row in objects("map", path)], [spelled, [None] * len(spelled), spelled])


def test_row_groups_give_duckdbs_answers_under_any_filter():
    columns = "range as n, 'k' || range // 900 as k, md5(range::text) as u, range / 8 as f, nullif(range % 5, 0) as m, to_timestamp(range * 60)::timestamp as t"
    duckdb.sql(f"copy (select {columns} from range(10000)) to 'groups-duck.parquet' (row_group_size 2048)")
    table = pq.read_table("groups-duck.parquet")
    # A small dictionary gives way to plain pages in the middle of a column.
    pq.write_table(table, "groups-arrow.parquet", row_group_size=5000, dictionary_pagesize_limit=2000)
    pl.from_arrow(table.select(table.column_names[::-1])).write_parquet("groups-polars.parquet", row_group_size=3000)
    for where in ["n >= 0", "n >= 4096 and n < 5001", "k = 'k10' or f <= 256", "t > '1970-01-07'", "m != 1", "n < 0"]:
        totals = "count(*) as a, sum(n) as b, count(distinct u) as c, sum(f) as d, sum(m) as e"
        expected = duckdb.sql(
            f"select k, {totals} from 'groups-*.parquet' where {where} group by k order by k"
        ).fetchall()
        found = objects("group", "groups-*.parquet", "--where", where, "--by", "k", "--agg", totals, "--threads", "3")
        same([tuple(row.values()) for row in found], expected)
    message = failure("group", "groups-arrow.parquet", "--agg", "sum(1 / (n - 9999))")
    assert "line 10001" in message and "9999,k11," in message, message
    for path in glob("groups-*.parquet"):
        partwise("group", path, "--agg", "sum(1 / (n % 7))", "--max-bad", "20%", "--rejects", "bad.jsonl")
        with open("bad.jsonl") as rejects:
            shown = [(bad["line"] - 2, bad["text"].split(",")) for bad in map(json.loads, rejects)]
        same([n for n, fields in shown if str(n) in fields and len(fields) == 6], list(range(0, 10000, 7)))


def test_our_row_groups_have_statistics_and_do_not_depend_on_threads():
    duckdb.sql("copy (select range as n from range(300000)) to 'long.csv'")
    for threads in "13":
        partwise("map", "long.csv", "--select", "number(n) as n", "-o", f"long-{threads}.parquet", "--threads", threads)
    with open("long-1.parquet", "rb") as one, open("long-3.parquet", "rb") as three:
        assert one.read() == three.read()
    bounds = duckdb.sql("select stats_min_value, stats_max_value from parquet_metadata('long-3.parquet')").fetchall()
    same(bounds, [("0", "131071"), ("131072", "262143"), ("262144", "299999")])


def test_a_page_that_does_not_fit_memory_is_refused_unless_its_column_is_unused():
    texts = [f"{n:01000000}" for n in range(30)]
    table = pa.table({"n": range(30), "text": texts})
    pq.write_table(table, "large.parquet", dictionary_pagesize_limit=1 << 30)
    assert "--memory" in failure("group", "large.parquet", "--agg", "count(text)", "--memory", "32M")
    same(objects("group", "large.parquet", "--agg", "sum(n) as n", "--memory", "32M"), [{"n": 435}])
    same(objects("group", "large.parquet", "--agg", "sum(length(text)) as n", "--memory", "256M"), [{"n": 30_000_000}])


def test_json_arrays_there_and_back():
    same(
        duckdb.sql(f"from read_json('{we_write('ours.json')}', columns = {COLUMNS}) limit {len(ROWS)}").fetchall(), ROWS
    )
    duckdb.sql("copy (from 'narrow.parquet') to 'duck.json' (array true)")
    same(we_read("duck.json"), ROWS)


if __name__ == "__main__":
    for name, test in list(globals().items()):
        if name.startswith("test_"):
            test()
            print("ok", name)
