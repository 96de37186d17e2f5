"""Seeded random jobs give the same rows as DuckDB: random_jobs.py BINARY [JOBS [FIRST_SEED]], in an empty folder.

Each expression is made as a pair, ours and DuckDB's. Where the two spell or define a thing differently, DuckDB's side
says in SQL what partwise promises.
"""

import csv
import json
import random
import shlex
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb

TYPES = {"site": "VARCHAR", "code": "VARCHAR", "n": "BIGINT", "d": "DECIMAL(9,3)", "t": "TIMESTAMP", "u": "TIMESTAMP"}
SITES = ["North Gate", "north gate", "北门", "a,b", 'say "hi"', "two\nlines", "é", " padded ", "a-b-c", "a%"]
CODES = ["007", "7", "13700000001", "15900000002", "138", "1", "10", "9"]

# A form is ours, then DuckDB's if that differs. A capital letter in braces is an argument of that kind: Number, Integer,
# teXt, Time or Bool. DuckDB's forms refer to the arguments by place.
LEAVES = {
    "I": [("number(n)", "n"), ("2",), ("(-7)",), ("number(code)", "code::BIGINT")],
    "N": [("number(d)", "d"), ("1.25",), ("number(n)", "n")],
    "X": [("text(site)", "site"), ("text(code)", "code"), ("'a'",)],
    "T": [("time(t)", "t"), ("time(u)", "u")],
    "B": [("(n > 0)",), ("(d <= 1.5)",), ("(site = '北门')",), ("(code in ('7', '138'))",), ("(t >= '2020-02-29')",)],
}
CHOICES = [
    ("coalesce({?}, {?})",),
    ("nullif({?}, {?})",),
    ("(case when {B} then {?} else {?} end)",),
    ("(case when {B} then {?} end)",),
]
FORMS = {
    "I": [
        ("({I} + {I})",),
        ("({I} - {I})",),
        ("({I} * 3)",),
        ("({I} // 4)",),
        ("({I} % -5)",),
        ("abs({I})",),
        ("length({X})",),
        *[(f"{name}({{T}})",) for name in ["year", "month", "day", "hour"]],
        ("weekday({T})", "isodow({0})"),
        *[
            (f"{unit}s_between({{T}}, {{T}})", f"date_sub('{unit}', {{0}}, {{1}})")
            for unit in ["second", "minute", "hour"]
        ],
        ("days_between({T}, {T})", "(date_sub('second', {0}, {1}) // 86400)"),
        ("floor({N})", "floor({0})::BIGINT"),
        ("ceil({N})", "ceil({0})::BIGINT"),
        ("bucket({N}, -1, 0, 2.5)", "(({0} >= -1)::INT + ({0} >= 0)::INT + ({0} >= 2.5)::INT)"),
    ],
    "N": [
        ("{I}",),
        ("({N} + {N})",),
        ("({N} - {N})",),
        ("(d * {I})", "(d::DECIMAL(24,3) * {0}::DECIMAL(14,0))"),
        ("(d * d)",),
        ("({N} / 8)", "({0} * 0.125)"),
        ("({N} % 0.75)",),
        ("(- {N})",),
        ("round({N}, 1)",),
        ("round({N})",),
        ("least({N}, {N})",),
        ("greatest({N}, {N}, 0)",),
    ],
    "X": [
        ("({X} || {X})",),
        ("substr({X}, 2, 3)",),
        ("substr({X}, 3)",),
        *[(f"{name}({{X}}, {count})",) for name in ["left", "right"] for count in [1, 3, -1]],
        *[(f"{name}({{X}})",) for name in ["lower", "upper"]],
        ("trim({X})", "trim({0}, ' ' || chr(10))"),
        ("replace({X}, 'a', '00')",),
        ("split_part({X}, '-', 2)",),
        ("split_part({X}, '0', -1)",),
        ("regexp_extract({X}, '([0-9])[0-9]', 1)", "nullif(regexp_extract({0}, '([0-9])[0-9]', 1), '')"),
        ("strftime({T}, '%d/%m/%Y %H')",),
        ("year_month({T})", "strftime({0}, '%Y-%m')"),
        ("strftime(from_epoch(n * 86399), '%F %T')", "make_timestamp(n * 86399 * 1000000)::VARCHAR"),
        ("text({I})", "{0}::VARCHAR"),
    ],
    "T": [("least({T}, {T})",), ("time(strftime({T}, '%Y/%m/%d'))", "date_trunc('day', {0})::TIMESTAMP")],
    "B": [
        *[(f"({{{kind}}} {sign} {{{kind}}})",) for kind in "NXT" for sign in ["=", "!=", "<", ">="]],
        *[(f"({{{kind}}} is {word}null)",) for kind in "NXT" for word in ["", "not "]],
        ("({B} and {B})",),
        ("({B} or {B})",),
        ("(not {B})",),
        ("({N} between {N} and 50)",),
        ("({I} not in (2, {I}))",),
        ("({X} like '%a_%')",),
        ("starts_with({X}, '13')",),
        ("contains({X}, 'a')",),
    ],
}
AGGREGATES = [
    ("count(*)",),
    ("count({X})",),
    ("count(distinct {X})",),
    ("count(distinct {N})",),
    ("sum({N})",),
    ("sum(d)",),
    ("(sum({I}) - count(*))",),
    *[(f"{name}({{{kind}}})",) for name in ["min", "max"] for kind in "NT"],
    ("max(text({X}))", "max({0})"),
    *[
        (f"{name}({{{kind}}})", f"{name}({{0}} order by rowid) filter ({{0}} is not null)")
        for name in ["first", "last"]
        for kind in "NX"
    ],
    ("string_agg({X}, '|')", "string_agg({0}, '|' order by rowid)"),
    (
        "string_agg(code, '+' order by d * {I} desc)",
        "string_agg(code, '+' order by d::DECIMAL(24,3) * {0}::DECIMAL(14,0) desc, rowid)",
    ),
    # DuckDB's mean is a float, so this is the exact one, rounded half away from zero to 12 places.
    ("avg(d)", "((sum(d) * 1000)::HUGEINT * 2000000000 + sign(sum(d)) * count(d)) // (2 * count(d)) * 0.000000000001"),
]


def fill(rng, form, depth):
    """Both spellings of a form, with an expression for each argument."""
    head, *pieces = form[0].split("{")
    arguments = [expression(rng, piece[0], depth) for piece in pieces]
    ours = head + "".join(f"{{{place}}}{piece[2:]}" for place, piece in enumerate(pieces))
    theirs = form[1] if len(form) > 1 else ours
    return ours.format(*(pair[0] for pair in arguments)), theirs.format(*(pair[1] for pair in arguments))


def expression(rng, kind, depth):
    if depth == 0 or rng.random() < 0.25:
        form = rng.choice(LEAVES[kind])
    elif kind != "B" and rng.random() < 0.15:
        form = (rng.choice(CHOICES)[0].replace("?", kind),)
    else:
        form = rng.choice(FORMS[kind])
    ours, theirs = fill(rng, form, depth - 1)
    # Where decimals of two scales meet, DuckDB may round to the shorter.
    return ours, f"{theirs}::DECIMAL(30,12)" if kind == "N" else theirs


def of_a_column(rng, kinds):
    """An expression that is no constant, since one is refused as a key."""
    while True:
        kind = rng.choice(kinds)
        ours, theirs = expression(rng, kind, 2)
        if any(f"({name})" in ours for name in TYPES):
            # As a key, empty text is null.
            return ours, f"nullif({theirs}, '')" if kind == "X" else theirs


def write_table(rng, db):
    def time():
        return datetime(2019, 12, 25) + timedelta(
            seconds=rng.randrange(90) * 86400 + rng.choice([0, 86399, rng.randrange(86400)])
        )

    def row(place):
        fields = [
            rng.choice(SITES),
            rng.choice(CODES),
            rng.randint(-20, 20),
            Decimal(rng.randint(-999, 999)).scaleb(-rng.randint(0, 3)),
        ]
        return [place] + ["" if rng.random() < 0.1 else field for field in [*fields, time(), time()]]

    with open("rows.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator=rng.choice(["\n", "\r\n"]))
        writer.writerows([["id", *TYPES], *map(row, range(rng.choice([5, 200, 3000])))])
    columns = {"id": "BIGINT", **TYPES}
    db.execute(
        f"create or replace table rows as from read_csv('rows.csv', header = true, auto_detect = false, columns = {columns})"
    )


def named(pairs, stem, side):
    return [f"{pair[side]} as {stem}{place}" for place, pair in enumerate(pairs)]


def group_job(rng, where):
    keys = [of_a_column(rng, "INXTB") for _ in range(rng.randint(0, 2))]
    aggregates = [("count(*)", "count(*)")] + [fill(rng, rng.choice(AGGREGATES), 2) for _ in range(rng.randint(1, 3))]
    ours = ["group", "--format", "jsonl", "--agg", ", ".join(named(aggregates, "a", 0))]
    columns, order = named(keys, "k", 1) + named(aggregates, "a", 1), [f"k{place}" for place in range(len(keys))]
    sql = f"select {', '.join(columns)} from rows where {where}"
    if not keys:
        return ours, sql
    ours += ["--by", ", ".join(named(keys, "k", 0))]
    sql += f" group by {', '.join(order)}"
    if rng.random() < 0.3:
        ours, sql = [*ours, "--having", "a0 > 1"], f"{sql} having a0 > 1"
    if rng.random() < 0.3:
        return [*ours, "--order-by", "a0 desc", "--top", "5"], f"{sql} order by a0 desc, {', '.join(order)} limit 5"
    return ours + rng.choice([[], ["--parts", "3", "--ranges"]]), f"{sql} order by {', '.join(order)}"


def sort_job(rng, where):
    keys = [(of_a_column(rng, "INXT"), rng.choice(["", " desc"])) for _ in range(rng.randint(1, 2))]
    ours, theirs = (", ".join(pair[side] + direction for pair, direction in keys) for side in (0, 1))
    parts = rng.choice([[], ["--parts", "3"]])
    return ["sort", "--header", "--order-by", ours, *parts], f"select id from rows where {where} order by {theirs}, id"


def split_job(rng, where):
    ours, theirs = of_a_column(rng, "I")
    route = "abs(coalesce({}, 0)) % 3"
    return [
        "split",
        "--parts",
        "3",
        "--route",
        route.format(ours),
    ], f"select id from rows where {where} order by {route.format(theirs)}, id"


def run(binary, arguments):
    """The rows of all parts in order: whole for a group, and else only their ids."""
    shutil.rmtree("out", ignore_errors=True)
    output = "out" if "--parts" in arguments else "out/rows"
    subprocess.run([binary, *arguments, "rows.csv", "-o", output, "--no-sync", "--quiet"], check=True)
    rows = []
    for path in sorted(Path("out").glob("[!._]*")):
        with open(path, newline="", encoding="utf-8") as file:
            if arguments[0] == "group":
                rows += [tuple(json.loads(line, parse_float=Decimal).values()) for line in file]
            else:
                rows += [(int(row["id"]),) for row in csv.DictReader(file)]
    return rows


def main(binary, jobs=400, first_seed=0):
    db = duckdb.connect(config={"threads": 1, "default_null_order": "nulls_first_on_asc_last_on_desc"})
    seeds, compared = range(int(first_seed), int(first_seed) + int(jobs)), 0
    for seed in seeds:
        rng = random.Random(seed)
        write_table(rng, db)
        where = expression(rng, "B", 2) if rng.random() < 0.5 else ("true", "true")
        arguments, sql = rng.choice([group_job, group_job, group_job, sort_job, split_job])(rng, where[1])
        arguments += [
            "--where",
            f"id >= 0 and {where[0]}",
            "--threads",
            rng.choice("13"),
            "--memory",
            rng.choice(["1M", "1G"]),
        ]
        expected = [
            tuple(cell.isoformat() if isinstance(cell, datetime) else cell for cell in row)
            for row in db.sql(sql).fetchall()
        ]
        found = run(binary, arguments)
        differing = next(
            (pair for pair in zip(found, expected, strict=False) if pair[0] != pair[1]), (len(found), len(expected))
        )
        assert found == expected, f"seed {seed}: ours and theirs are {differing}\n{shlex.join(arguments)}\n{sql}"
        compared += len(found)
    assert compared > 0
    print(f"{len(seeds)} jobs and {compared} rows agree with DuckDB {duckdb.__version__}")


if __name__ == "__main__":
    main(*sys.argv[1:])
