"""One benchmark workload on one peer: peers.py PEER WORKLOAD INPUT OUTPUT_DIR.

Prints the seconds that the query took, without interpreter start-up and imports.
Its rows match partwise's; file names differ. Any other WORKLOAD is SQL for DuckDB.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

Job = Callable[[], object]

CARRIER = "CASE substr(phone,1,2) WHEN '13' THEN 1 WHEN '15' THEN 2 WHEN '18' THEN 3 ELSE 0 END"
PHONE_COLUMNS = ["at", "phone", "mac", "ip", "site", "kind", "pup", "pdown", "up", "down", "status"]


def duckdb_job(workload: str, source: str, out: str) -> Job:
    import duckdb

    def read(types: dict[str, str], delimiter: str) -> str:
        return f"read_csv('{source}', header=false, auto_detect=false, delim='{delimiter}', columns={types})"

    typed = read({"pile": "VARCHAR", "kwh": "BIGINT", "s": "TIMESTAMP", "e": "TIMESTAMP"}, ",")
    text = read(dict.fromkeys(["pile", "kwh", "s", "e"], "VARCHAR"), ",")
    phone = read({c: "BIGINT" if c in ("up", "down") else "VARCHAR" for c in PHONE_COLUMNS}, "\t")
    query, options = {
        "charging": (
            (
                f"SELECT month(s) p, pile, count(*), sum(kwh), sum((epoch_us(e)-epoch_us(s))//60000000) "
                f"FROM {typed} GROUP BY ALL ORDER BY p, pile"
            ),
            ", PARTITION_BY p",
        ),
        "phone": (
            (
                f"SELECT {CARRIER} p, phone, sum(up), sum(down), sum(up+down) FROM {phone} "
                f"GROUP BY phone ORDER BY p, phone"
            ),
            ", PARTITION_BY p, DELIMITER '\t'",
        ),
        "split": (f"SELECT substr(s,1,7) p, * FROM {text}", ", PARTITION_BY p"),
        "sort": (f"SELECT * FROM {text} ORDER BY s", ""),
    }.get(workload, (workload, ""))
    target = out if options else f"{out}/all.csv"
    return lambda: duckdb.sql(f"COPY ({query}) TO '{target}' (FORMAT csv, HEADER false{options})")


def polars_job(workload: str, source: str, out: str) -> Job:
    import polars as pl

    def scan(types: dict[str, Any], separator: str = ",") -> pl.LazyFrame:
        return pl.scan_csv(source, has_header=False, separator=separator, schema=types)

    def write_parts(frame: pl.LazyFrame, separator: str) -> None:
        parts = frame.collect(engine="streaming").partition_by("p", as_dict=True, include_key=False)
        for (name,), part in parts.items():
            part.write_csv(f"{out}/{name}.csv", include_header=False, separator=separator)

    text = dict.fromkeys(["pile", "kwh", "s", "e"], pl.String)

    def charging() -> None:
        s, e = (pl.col(c).str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False) for c in "se")
        rows = scan({**text, "kwh": pl.Int64}).with_columns(s, e)
        minutes = (pl.col("e") - pl.col("s")).dt.total_minutes()
        sums = rows.group_by(pl.col("s").dt.month().alias("p"), "pile").agg(pl.len(), pl.sum("kwh"), minutes.sum())
        write_parts(sums.sort("pile"), ",")

    def phone() -> None:
        rows = scan({c: pl.Int64 if c in ("up", "down") else pl.String for c in PHONE_COLUMNS}, "\t")
        carrier = pl.col("phone").str.slice(0, 2).replace_strict({"13": 1, "15": 2, "18": 3}, default=0)
        sums = rows.group_by("phone").agg(pl.sum("up"), pl.sum("down"))
        write_parts(sums.with_columns(total=pl.col("up") + pl.col("down"), p=carrier).sort("phone"), "\t")

    def split() -> None:
        by_month = pl.PartitionBy(out, key={"p": pl.col("s").str.slice(0, 7)}, include_key=False)
        scan(text).sink_csv(by_month, include_header=False, mkdir=True)

    def sort() -> None:
        scan(text).sort("s").sink_csv(f"{out}/sorted.csv", include_header=False)

    return {"charging": charging, "phone": phone, "split": split, "sort": sort}[workload]


def clickhouse_job(workload: str, source: str, out: str) -> Job:
    import chdb

    typed = f"file('{source}', CSV, 'pile String, kwh Int64, s DateTime, e DateTime')"
    text = f"file('{source}', CSV, 'pile String, kwh String, s String, e String')"
    columns = ", ".join(f"`{c}` {'Int64' if c in ('up', 'down') else 'String'}" for c in PHONE_COLUMNS)
    parts = f"INSERT INTO FUNCTION file('{out}/{{_partition_id}}.tsv', TSV) PARTITION BY"
    query = {
        "charging": f"{parts} p SELECT toMonth(s) p, pile, count() n, sum(kwh) k, sum(intDiv(e - s, 60)) m "
        f"FROM {typed} GROUP BY p, pile ORDER BY pile",
        "phone": f"{parts} {CARRIER} SELECT phone, sum(up) u, sum(down) d, u + d t "
        f"FROM file('{source}', TSV, '{columns}') GROUP BY phone ORDER BY phone",
        "split": f"{parts} substr(s, 1, 7) SELECT * FROM {text}",
        "sort": f"INSERT INTO FUNCTION file('{out}/sorted.tsv', TSV) SELECT * FROM {text} ORDER BY s",
    }[workload]
    chdb.query("SELECT 1")
    return lambda: chdb.query(query)


if __name__ == "__main__":
    peer, workload, source, out = sys.argv[1:]
    os.makedirs(out)
    job = {"duckdb": duckdb_job, "polars": polars_job, "clickhouse": clickhouse_job}[peer](workload, source, out)
    started = time.perf_counter()
    job()
    print(f"{time.perf_counter() - started:.3f}")
