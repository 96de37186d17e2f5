"""Seeded random jobs give the same rows as DuckDB: random_jobs.py BINARY [JOBS [FIRST_SEED]], in an empty folder.

Each expression is made as a pair, ours and DuckDB's. Where the two spell or define a thing differently, DuckDB's side
says in SQL what partwise promises. A job may have lists, joins, windows and two steps. It is run twice, with different
threads and memory, and both runs must write the same bytes.
"""

import csv
import io
import json
import math
import random
import shlex
import shutil
import subprocess
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb

TYPES = {"site": "VARCHAR", "code": "VARCHAR", "n": "BIGINT", "d": "DECIMAL(9,3)", "t": "TIMESTAMP", "u": "TIMESTAMP"}
SITES = ["North Gate", "north gate", "北门", "a,b", 'say "hi"', "two\nlines", "é", " padded ", "a-b-c", "a%"]
CODES = ["007", "7", "13700000001", "15900000002", "138", "1", "10", "9"]

# A form is ours, then DuckDB's if that differs. A capital letter in braces is an argument of that kind: Number, Integer,
# Float, teXt, Time or Bool. DuckDB's forms refer to the arguments by place.
LEAVES = {
    "I": [("number(n)", "n"), ("2",), ("(-7)",), ("number(code)", "code::BIGINT")],
    "N": [("number(d)", "d"), ("1.25",), ("number(n)", "n")],
    "F": [("float(d)", "d::DOUBLE"), ("float(n)", "n::DOUBLE")],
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
        *[(f"{name}({{T}})",) for name in ["year", "quarter", "month", "day", "hour", "minute", "second"]],
        ("epoch({T})", "epoch({0})::BIGINT"),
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
    "F": [("({F} + {F})",), ("({F} * {F})",), ("({F} / 3)",), ("sqrt(abs({F}))",), ("pow({F}, 2)",), ("floor({F})",)],
    "X": [
        ("({X} || {X})",),
        ("lpad({X}, 5, 'é-')",),
        ("rpad({X}, 4, '0')",),
        ("regexp_replace({X}, '[a0]', '_')",),
        (r"regexp_replace({X}, '(\w)(\d)', '\2\1', 'g')",),
        ("fixed(d, 2)", "round(d, 2)::DECIMAL(9,2)::VARCHAR"),
        ("text(date({T}))", "{0}::DATE::VARCHAR"),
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
    "T": [
        ("least({T}, {T})",),
        ("time(strftime({T}, '%Y/%m/%d'))", "date_trunc('day', {0})::TIMESTAMP"),
        *[
            (f"date_trunc('{unit}', {{T}})", f"date_trunc('{unit}', {{0}})::TIMESTAMP")
            for unit in ["hour", "week", "month", "quarter"]
        ],
        *[(f"({{T}} {shift})",) for shift in ["+ interval 8 hour", "- interval 3 day", "+ interval 13 month"]],
    ],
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
        ("ends_with({X}, '7')",),
        ("regexp_matches({X}, '^N|[0-9]$', 'i')",),
        ("(date({T}) = '2020-01-31')", "({0}::DATE = '2020-01-31')"),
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
    ("string_agg(distinct {X}, '|')", "string_agg(distinct {0}, '|' order by {0})"),
    ("count(distinct {T})",),
    ("count(*) filter (where {B})",),
    ("sum({N}) filter (where {B})",),
    ("first({X} order by {N} desc)", "first({0} order by {1} desc, rowid) filter ({0} is not null)"),
    ("last({T} order by {I}, {T})", "last({0} order by {1}, {2}, rowid) filter ({0} is not null)"),
    # DuckDB gives floats for these, which need only be close.
    *[(f"{name}({{F}})",) for name in ["sum", "avg", "max", "median", "stddev", "var_pop"]],
    *[(f"{name}({{N}})", f"{name}({{0}}::DOUBLE)") for name in ["median", "stddev", "variance", "stddev_pop"]],
    *[(f"quantile({{N}}, {share})", f"quantile_cont({{0}}::DOUBLE, {share})") for share in [0, 0.37, 1]],
    ("median({I}) filter (where {B})", "median({0}::DOUBLE) filter (where {1})"),
    # DuckDB's mean is a float, so this is the exact one, rounded half away from zero to 12 places.
    ("avg(d)", "((sum(d) * 1000)::HUGEINT * 2000000000 + sign(sum(d)) * count(d)) // (2 * count(d)) * 0.000000000001"),
]
# DuckDB's windows are `whole`, `ties` (in order) and `strict` (in order, and then in the input's).
WINDOWS = [
    ("row_number()", "row_number() over strict"),
    *[(f"{name}()", f"{name}() over ties") for name in ["rank", "dense_rank"]],
    *[
        (f"{name}({{{kind}}}{rows})", f"{name}({{0}}{rows}) over strict")
        for name, kind, rows in [("lag", "X", ""), ("lag", "T", ", 2"), ("lead", "N", ""), ("lead", "F", ", 600")]
    ],
    ("running_sum({N})", "sum({0}) over strict"),
    ("running_sum({F})", "sum({0}) over strict"),
    ("({N} - sum({N}))", "({0} - sum({1}) over whole)"),
    ("count(*) filter (where {B})", "count(*) filter (where {0}) over whole"),
    ("count(distinct {X})", "count(distinct {0}) over whole"),
    ("max({T})", "max({0}) over whole"),
    ("last({X})", "last({0} ignore nulls) over whole"),
    ("median({N})", "median({0}::DOUBLE) over whole"),
    ("stddev({N})", "stddev({0}::DOUBLE) over whole"),
    ("left(string_agg({X}, '|'), 40)", "left(string_agg({0}, '|') over whole, 40)"),
]
# Windows of windows. DuckDB's side has the inner ones as `gap`.
GAP = "n - lag(n) over strict"
NESTED_WINDOWS = [
    ("running_sum(case when n - lag(n) > 0 then 1 else 0 end)", "sum(case when gap > 0 then 1 else 0 end) over strict"),
    ("(max(n - lag(n)) + lead(n - lag(n)))", "(max(gap) over whole + lead(gap) over strict)"),
]
# A list, DuckDB's, and a column that is computed anew from each element `e` and its place.
LISTS = [
    ("chars(code)", "string_split(code, '')", "n", "n + e * e.place", "n + e::BIGINT * place"),
    ("series(-1, n // 8)", "generate_series(-1, n // 8)", "d", "d + e", "(d + e)::DECIMAL(9,3)"),
    ("words(site)", r"regexp_extract_all(site, '\S+')", "n", "length(e) - e.place", "length(e) - place"),
    ("split(site, '-')", "string_split(site, '-')", "n", "n + length(e)", "n + length(e)"),
    (
        "periods(t, t + interval 40 hour, 'day')",
        "range(date_trunc('day', t)::TIMESTAMP, t + interval 40 hour, interval 1 day)",
        "u",
        "e.end",
        "least(e + interval 1 day, t + interval 40 hour)",
    ),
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


def add_list(rng, db):
    """Changes DuckDB's table as the options that it returns change our rows."""
    ours, theirs, column, our_value, their_value = rng.choice(LISTS)
    columns = ", ".join(f"{their_value} as {name}" if name == column else name for name in ["id", *TYPES])
    elements = f"select *, rowid as at_row, unnest({theirs}) as e, generate_subscripts({theirs}, 1) as place from rows"
    db.execute(f"create or replace table rows as select {columns} from ({elements}) order by at_row, place")
    return ["--each", f"{ours} as e", "--let", f"{our_value} as {column}"], column


def add_join(rng, db, replaced):
    """The same, for a join. Its table may be too large for a small memory."""
    others = [(rng.choice([*CODES[:6], "", "55"]), rng.choice(SITES)) for _ in range(rng.randint(1, 12))]
    others += [(1000 + place, "far away") for place in range(rng.choice([0, 0, 12000]))]
    with open("other.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("code", "label"), *others])
    db.execute("create or replace table other as from read_csv('other.csv', all_varchar = true, header = true)")
    # A full join's own rows have no elements, and a list's source must not depend on the join.
    kind = rng.choice(["", "left"] if replaced else ["", "left", "full"])
    ours, theirs = rng.choice([("code", "r.code = o.code"), ("number(code)", "r.code::BIGINT = o.code::BIGINT")])
    column, other = ("t", "u") if replaced == "n" else ("site", "o.label")
    value = f"case when o.label like '%a%' then {other} else {column} end"
    columns = ", ".join(f"{value} as {name}" if name == column else f"r.{name}" for name in ["id", *TYPES])
    db.execute(
        f"create or replace table rows as select {columns} from rows r {kind} join other o on {theirs} "
        "order by r.rowid nulls last, o.rowid"
    )
    option = f"--{kind}-join" if kind else "--join"
    return [option, f"other.csv as o on {ours} = o.code", "--let", f"{value} as {column}"]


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
    if rng.random() < 0.2:
        rest = ", ".join(["a0 desc", *order])
        ours += ["--per", "k0", "--order-by", "a0 desc", "--top", "2", *rng.choice([[], ["--parts", "3", "--ranges"]])]
        return (
            ours,
            f"from ({sql}) qualify row_number() over (partition by k0 order by {rest}) <= 2 order by k0, {rest}",
        )
    if rng.random() < 0.3:
        return [*ours, "--order-by", "a0 desc", "--top", "5"], f"{sql} order by a0 desc, {', '.join(order)} limit 5"
    return ours + rng.choice([[], ["--parts", "3", "--ranges"]]), f"{sql} order by {', '.join(order)}"


def sort_job(rng, where):
    keys = [(of_a_column(rng, "INXT"), rng.choice(["", " desc"])) for _ in range(rng.randint(1, 2))]
    ours, theirs = (", ".join(pair[side] + direction for pair, direction in keys) for side in (0, 1))
    parts = rng.choice([[], ["--parts", "3"]])
    return ["sort", "--header", "--order-by", ours, *parts], f"select id from rows where {where} order by {theirs}, id"


def map_job(rng, where):
    values = [expression(rng, rng.choice("INFXTB"), 3) for _ in range(rng.randint(1, 4))]
    ours, theirs = (", ".join(named(values, "v", side)) for side in (0, 1))
    return ["map", "--format", "jsonl", "--select", ours], f"select {theirs} from rows where {where} order by rowid"


def window_job(rng, where):
    per = [of_a_column(rng, "IXB") for _ in range(rng.randint(0, 2))]
    key, direction = of_a_column(rng, "INXT"), rng.choice(["", " desc"])
    values = [fill(rng, rng.choice(WINDOWS + NESTED_WINDOWS), 1) for _ in range(rng.randint(0, 3))]
    values.append(("number(id)", "id"))
    ours = ["sort", "--format", "jsonl", "--order-by", key[0] + direction, "--select", ", ".join(named(values, "v", 0))]
    if per:
        ours += ["--per", ", ".join(pair[0] for pair in per), *rng.choice([[], ["--parts", "3"]])]
    top = rng.choice([1, 3, 10**9, 10**9])
    keys = ", ".join(["true", *(pair[1] for pair in per)])
    ties = f"partition by {keys} order by {key[1]}{direction}"
    windows = (
        f"window ties as ({ties}), strict as ({ties}, at_row rows unbounded preceding), "
        f"whole as ({ties}, at_row rows between unbounded preceding and unbounded following)"
    )
    inner = f"select *, {GAP} as gap from (select *, rowid as at_row from rows where {where}) {windows}"
    order = ", ".join([*(pair[1] for pair in per), key[1] + direction, "at_row"])
    sql = f"select {', '.join(named(values, 'v', 1))} from ({inner}) {windows}"
    return ours + ["--top", str(top)] * (
        top < 10**9
    ), f"{sql} qualify row_number() over strict <= {top} order by {order}"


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


def as_steps(first, second):
    """A job file in which the step `second` reads the columns that the options `first` give."""
    steps = [["map", *first, "--select", ", ".join(["id", *TYPES])], second]
    text = ""
    for command, *arguments in steps:
        options = {}
        for argument in arguments:
            if argument.startswith("--"):
                values = options.setdefault(argument[2:], [])
            else:
                values.append(argument)
        text += f'[[step]]\ncommand = "{command}"\n'
        for name, values in options.items():
            text += f"{name} = {json.dumps(values if name == 'let' else values[0] if values else True)}\n"
    Path("job.toml").write_text(text, encoding="utf-8")
    return ["run", "job.toml"]


def run(binary, arguments, is_parted):
    """The rows of all parts in order, as they were written; for rows that were copied, without each part's header."""
    shutil.rmtree("out", ignore_errors=True)
    command = [binary, *arguments, "rows.csv", "-o", "out" if is_parted else "out/rows", "--no-sync", "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{shlex.join(command)}\n{done.stderr}"
    parts = [path.read_bytes() for path in sorted(Path("out").glob("[!._]*"))]
    return b"".join(part.partition(b"\n")[2] if part.startswith(b"id,") else part for part in parts)


def parse(written):
    """Whole rows where they were computed, and only the ids of those that were copied."""
    lines = io.StringIO(written.decode(), newline="")
    if written.startswith(b"{"):
        return [tuple(json.loads(line, parse_float=Decimal).values()) for line in lines]
    return [(int(row[0]),) for row in csv.reader(lines)]


def agrees(ours, theirs):
    if isinstance(theirs, float):
        return ours is not None and math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-6)
    return ours == (theirs.isoformat() if isinstance(theirs, date) else theirs)


def check(binary, db, seed):
    """Returns how many rows agree."""
    rng = random.Random(seed)
    write_table(rng, db)
    job = rng.choice([group_job, group_job, group_job, window_job, window_job, map_job, sort_job, split_job])
    copies, source, replaced = job in (sort_job, split_job), [], None
    if not copies and rng.random() < 0.3:
        source, replaced = add_list(rng, db)
    if not copies and rng.random() < 0.3:
        source += add_join(rng, db, replaced)
    where = expression(rng, "B", 2) if rng.random() < 0.5 else ("true", "true")
    arguments, sql = job(rng, where[1])
    arguments += ["--where", f"coalesce(id, 0) >= 0 and {where[0]}"]
    described, is_parted = f"seed {seed}: {shlex.join(arguments + source)}\n{sql}", "--parts" in arguments
    arguments = as_steps(source, arguments) if not copies and rng.random() < 0.25 else arguments + source

    written = run(binary, [*arguments, "--threads", "1", "--memory", "1G"], is_parted)
    tight = ["--threads", rng.choice("23"), "--memory", rng.choice(["1M", "32M"])]
    assert run(binary, arguments + tight, is_parted) == written, f"the bytes differ with {tight}\n{described}"
    found, expected = parse(written), db.sql(sql).fetchall()
    assert len(found) == len(expected), f"we have {len(found)} rows and they {len(expected)}\n{described}"
    for ours, theirs in zip(found, expected, strict=True):
        is_same = all(agrees(*cells) for cells in zip(ours, theirs, strict=True))
        assert is_same, f"ours is {ours} and theirs {theirs}\n{described}"
    return len(found)


def main(binary, jobs=400, first_seed=0):
    db = duckdb.connect(config={"threads": 1, "default_null_order": "nulls_first_on_asc_last_on_desc"})
    seeds = range(int(first_seed), int(first_seed) + int(jobs))
    compared = sum(check(binary, db, seed) for seed in seeds)
    assert compared > 0
    print(f"{len(seeds)} jobs and {compared} rows agree with DuckDB {duckdb.__version__}")


if __name__ == "__main__":
    main(*sys.argv[1:])
