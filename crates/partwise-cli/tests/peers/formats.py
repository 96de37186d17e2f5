"""DuckDB, pyarrow and openpyxl read what partwise writes, and it reads theirs: formats.py BINARY, in an empty folder."""

import csv
import json
import subprocess
import sys
from datetime import datetime
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.csv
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


if __name__ == "__main__":
    for name, test in list(globals().items()):
        if name.startswith("test_"):
            test()
            print("ok", name)
