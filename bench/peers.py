"""One benchmark workload on one peer: peers.py PEER WORKLOAD OUTPUT_DIR INPUT [JOINED_TABLE].

Prints the seconds that the query took, without interpreter start-up and imports.
Its rows match partwise's; file names differ. Any other WORKLOAD is SQL for DuckDB, or the seed of a table for Polars.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from tables import Table, sql_type

Job = Callable[[], object]

CARRIER = "CASE substr(phone,1,2) WHEN '13' THEN 1 WHEN '15' THEN 2 WHEN '18' THEN 3 ELSE 0 END"
PHONE_COLUMNS = ["at", "phone", "mac", "ip", "site", "kind", "pup", "pdown", "up", "down", "status"]


def duckdb_job(workload: str, out: str, source: str, table: str = "") -> Job:
    import duckdb

    def read(types: dict[str, str], delimiter: str, path: str = source) -> str:
        return f"read_csv('{path}', header=false, auto_detect=false, delim='{delimiter}', columns={types})"

    def charging(rows: str) -> tuple[str, str]:
        return (
            (
                f"SELECT month(s) p, pile, count(*), sum(kwh), sum((epoch_us(e)-epoch_us(s))//60000000) "
                f"FROM {rows} t(pile, kwh, s, e) GROUP BY ALL ORDER BY p, pile"
            ),
            f"{plain}, PARTITION_BY p",
        )

    plain = "FORMAT csv, HEADER false"
    tabs = f"{plain}, DELIMITER '\t'"
    types = {"pile": "VARCHAR", "kwh": "BIGINT", "start": "TIMESTAMP", "end": "TIMESTAMP"}
    typed = read(types, ",")
    text = read(dict.fromkeys(["pile", "kwh", "s", "e"], "VARCHAR"), ",")
    phone = read({c: "BIGINT" if c in ("up", "down") else "VARCHAR" for c in PHONE_COLUMNS}, "\t")
    labels = {"id": "VARCHAR", "label": "VARCHAR"}
    subscribers = read(labels, "\t", table)
    query, options = {
        "charging": charging(typed),
        "parquet": charging(f"'{source}'"),
        "jsonl": charging(f"read_json('{source}', format='newline_delimited', columns={types})"),
        "phone": (
            (
                f"SELECT {CARRIER} p, phone, sum(up), sum(down), sum(up+down) FROM {phone} "
                f"GROUP BY phone ORDER BY p, phone"
            ),
            f"{tabs}, PARTITION_BY p",
        ),
        "split": (f"SELECT substr(s,1,7) p, * FROM {text}", f"{plain}, PARTITION_BY p"),
        "sort": (f"SELECT * FROM {text} ORDER BY s", plain),
        "words": (
            (
                f"SELECT w, count(*) FROM (SELECT unnest(string_split(line, ' ')) w "
                f"FROM {read({'line': 'VARCHAR'}, ',')}) GROUP BY w ORDER BY w"
            ),
            tabs,
        ),
        "join": (
            (
                f"SELECT label, count(*), sum(kwh) FROM {typed} JOIN {read(labels, ',', table)} ON pile = id "
                f"GROUP BY label ORDER BY label"
            ),
            tabs,
        ),
        "big-join": (
            (
                f"SELECT label, count(*), sum(down) FROM {phone} JOIN {subscribers} ON phone = id "
                f"GROUP BY label ORDER BY label"
            ),
            tabs,
        ),
        "median": (f"SELECT pile, (2 * median(kwh))::BIGINT FROM {typed} GROUP BY pile ORDER BY pile", tabs),
        "convert": (f"SELECT *, month(start) AS month FROM {typed}", "FORMAT parquet, PARTITION_BY month"),
    }.get(workload, (workload, plain))
    target = out if "PARTITION_BY" in options else f"{out}/rows.csv"
    return lambda: duckdb.sql(f"COPY ({query}) TO '{target}' ({options})")


def polars_job(workload: str, out: str, source: str, table: str = "") -> Job:
    import polars as pl

    def scan(types: dict[str, Any], separator: str = ",", path: str = source) -> Any:
        return pl.scan_csv(path, has_header=False, separator=separator, schema=types)

    def write(frame: Any) -> None:
        frame.sink_csv(f"{out}/rows.csv", include_header=False, separator="\t")

    def write_parts(frame: Any, separator: str) -> None:
        parts = frame.collect(engine="streaming").partition_by("p", as_dict=True, include_key=False)
        for (name,), part in parts.items():
            part.write_csv(f"{out}/{name}.csv", include_header=False, separator=separator)

    text = dict.fromkeys(["pile", "kwh", "start", "end"], pl.String)
    sessions = {**text, "kwh": pl.Int64}
    traffic = {c: pl.Int64 if c in ("up", "down") else pl.String for c in PHONE_COLUMNS}
    labels = {"id": pl.String, "label": pl.String}
    times = [pl.col(c).str.to_datetime("%Y-%m-%d %H:%M:%S", cache=False) for c in ("start", "end")]

    def charging(rows: Any) -> None:
        minutes = (pl.col("end") - pl.col("start")).dt.total_minutes()
        sums = rows.group_by(pl.col("start").dt.month().alias("p"), "pile").agg(pl.len(), pl.sum("kwh"), minutes.sum())
        write_parts(sums.sort("pile"), ",")

    def phone() -> None:
        carrier = pl.col("phone").str.slice(0, 2).replace_strict({"13": 1, "15": 2, "18": 3}, default=0)
        sums = scan(traffic, "\t").group_by("phone").agg(pl.sum("up"), pl.sum("down"))
        write_parts(sums.with_columns(total=pl.col("up") + pl.col("down"), p=carrier).sort("phone"), "\t")

    def join(types: dict[str, Any], separator: str, key: str, value: str) -> None:
        joined = scan(types, separator).join(scan(labels, separator, table), left_on=key, right_on="id")
        write(joined.group_by("label").agg(pl.len(), pl.sum(value)).sort("label"))

    def by(key: Any) -> Any:
        return pl.PartitionBy(out, key={"p": key}, include_key=False)

    def drawn(table: Table) -> None:
        types = {"BIGINT": pl.Int64, "DOUBLE": pl.Float64, "VARCHAR": pl.String}
        schema = {column.name: types[sql_type(column)] for column in table.columns}
        methods = {"avg": "mean", "stddev": "std", "distinct": "n_unique"}
        calls = [
            getattr(pl.col(value.name), methods.get(name, name))().alias(f"a{at}")
            for at, (name, value) in enumerate(table.aggregates)
        ]
        keys = [key.name for key in table.key_columns()]
        write(pl.scan_csv(source, has_header=table.has_header, schema=schema).group_by(keys).agg(calls).sort(keys))

    if workload.isdigit():
        return lambda: drawn(Table.draw(int(workload)))
    jobs: dict[str, Job] = {
        "charging": lambda: charging(scan(sessions).with_columns(times)),
        "parquet": lambda: charging(pl.scan_parquet(source)),
        "jsonl": lambda: charging(pl.scan_ndjson(source, schema=sessions).with_columns(times)),
        "phone": phone,
        "split": lambda: scan(text).sink_csv(by(pl.col("start").str.slice(0, 7)), include_header=False, mkdir=True),
        "sort": lambda: scan(text).sort("start").sink_csv(f"{out}/rows.csv", include_header=False),
        "words": lambda: write(
            scan({"w": pl.String}).select(pl.col("w").str.split(" ")).explode("w").group_by("w").len().sort("w")
        ),
        "join": lambda: join(sessions, ",", "pile", "kwh"),
        "big-join": lambda: join(traffic, "\t", "phone", "down"),
        "median": lambda: write(
            scan(sessions).group_by("pile").agg((2 * pl.median("kwh")).cast(pl.Int64)).sort("pile")
        ),
        "convert": lambda: (
            scan(sessions)
            .with_columns(times)
            .sink_parquet(by(pl.col("start").dt.month()), compression="snappy", mkdir=True)
        ),
    }
    return jobs[workload]


def clickhouse_job(workload: str, out: str, source: str, table: str = "") -> Job:
    import chdb

    def charging(rows: str) -> str:
        return (
            f"{parts} p SELECT toMonth(start) p, pile, count() n, sum(kwh) k, "
            f"sum(intDiv(toDateTime(end) - toDateTime(start), 60)) m FROM {rows} GROUP BY p, pile ORDER BY pile"
        )

    types = "pile String, kwh Int64, start DateTime, end DateTime"
    typed = f"file('{source}', CSV, '{types}')"
    text = f"file('{source}', CSV, 'pile String, kwh String, s String, e String')"
    columns = ", ".join(f"`{c}` {'Int64' if c in ('up', 'down') else 'String'}" for c in PHONE_COLUMNS)
    phone = f"file('{source}', TSV, '{columns}')"
    parts = f"INSERT INTO FUNCTION file('{out}/{{_partition_id}}.tsv', TSV) PARTITION BY"
    whole = f"INSERT INTO FUNCTION file('{out}/rows.tsv', TSV)"
    query = {
        "charging": charging(typed),
        "parquet": charging(f"file('{source}', Parquet)"),
        "jsonl": charging(f"file('{source}', JSONEachRow, '{types}')"),
        "phone": f"{parts} {CARRIER} SELECT phone, sum(up) u, sum(down) d, u + d t FROM {phone} GROUP BY phone ORDER BY phone",
        "split": f"{parts} substr(s, 1, 7) SELECT * FROM {text}",
        "sort": f"{whole} SELECT * FROM {text} ORDER BY s",
        "words": f"{whole} SELECT arrayJoin(splitByChar(' ', line)) w, count() FROM file('{source}', LineAsString) GROUP BY w ORDER BY w",
        "join": f"{whole} SELECT label, count(), sum(kwh) FROM {typed} a JOIN file('{table}', CSV, 'id String, label String') b "
        f"ON pile = id GROUP BY label ORDER BY label",
        "big-join": f"{whole} SELECT label, count(), sum(down) FROM {phone} a JOIN file('{table}', TSV, 'id String, label String') b "
        f"ON phone = id GROUP BY label ORDER BY label",
        "median": f"{whole} SELECT pile, 2 * quantileExactInclusive(0.5)(kwh) FROM {typed} GROUP BY pile ORDER BY pile",
        "convert": f"INSERT INTO FUNCTION file('{out}/{{_partition_id}}.parquet', Parquet) PARTITION BY toMonth(start) "
        f"SELECT * FROM {typed} SETTINGS output_format_parquet_compression_method = 'snappy'",
    }[workload]
    run: Any = chdb.query
    run("SELECT 1")
    return lambda: run(query)


if __name__ == "__main__":
    peer, workload, out, *sources = sys.argv[1:]
    os.makedirs(out)
    job = {"duckdb": duckdb_job, "polars": polars_job, "clickhouse": clickhouse_job}[peer](workload, out, *sources)
    started = time.perf_counter()
    job()
    print(f"{time.perf_counter() - started:.3f}")
