"""Ordinary files and jobs, drawn from a seed, so that speed is also measured where nobody has tuned for it."""

import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

from workloads import generator

KEY_KINDS = ["short", "short", "number", "long"]
VALUE_KINDS = ["whole", "whole", "signed", "decimal", "decimal", "price"]
OTHER_KINDS = [*VALUE_KINDS, "word", "word", "time", "phrase"]
AGGREGATES = ["count", "sum", "sum", "sum", "avg", "avg", "min", "max", "first", "last", "median", "stddev", "distinct"]
NAMES = ["id", "site", "user", "code", "kind", "amount", "total", "price", "count", "state", "region", "item"]
FIELDS = 40_000_000


@dataclass(frozen=True)
class Column:
    name: str
    kind: str
    has_nulls: bool = False
    # A key column holds the row's group divided by the first of these, modulo the second.
    divisor: int = 0
    modulus: int = 0

    def spec(self) -> str:
        return f"{self.name}:{self.kind}:{int(self.has_nulls)}:{self.divisor}:{self.modulus}"


@dataclass(frozen=True)
class Table:
    """A file, and the aggregates that a job takes for each of its keys."""

    seed: int
    rows: int
    groups: int
    has_header: bool
    quotes_text: bool
    columns: list[Column]
    aggregates: list[tuple[str, Column]]

    @staticmethod
    def draw(seed: int) -> "Table":
        dice = random.Random(seed)
        groups = round(10 ** dice.uniform(1, 7))
        width = round(2 * 25 ** dice.random())
        rows = max(groups, min(FIELDS // width, 10_000_000))
        width = min(width, 3 * FIELDS // rows)
        names = [f"{dice.choice(NAMES)}{at}" for at in range(width)]
        key_count = min(dice.choice([1, 1, 1, 2, 2, 3, 4, 6]), width - 1)
        modulus = int(groups ** (1 / key_count)) + 1
        keys = [Column(names[at], dice.choice(KEY_KINDS), False, modulus**at, modulus) for at in range(key_count)]
        value_count = min(dice.randint(1, 4), width - key_count)
        values = [
            Column(name, dice.choice(VALUE_KINDS), dice.random() < 0.3) for name in names[key_count:][:value_count]
        ]
        others = [Column(name, dice.choice(OTHER_KINDS)) for name in names[key_count + value_count :]]
        columns = dice.sample(keys + values + others, width)
        aggregates = [(dice.choice(AGGREGATES), value) for value in values + values[: dice.randint(0, 1)]]
        return Table(seed, rows, groups, dice.random() < 0.7, dice.random() < 0.25, columns, aggregates)

    def key_columns(self) -> list[Column]:
        return [column for column in self.columns if column.modulus]

    def __str__(self) -> str:
        keys = " + ".join(key.kind for key in self.key_columns())
        aggregates = ", ".join(f"{name}({value.kind}{'?' * value.has_nulls})" for name, value in self.aggregates)
        size = f"{self.rows:,} x {len(self.columns)}{', quoted' * self.quotes_text}"
        return f"{size}; {self.groups:,} groups by {keys}; {aggregates}"

    def write(self, path: Path) -> None:
        sizes = map(str, (self.rows, self.groups, self.seed, int(self.has_header), int(self.quotes_text)))
        with open(path, "wb") as out:
            subprocess.run([generator(), "table", *sizes, *map(Column.spec, self.columns)], stdout=out, check=True)

    def calls(self) -> list[str]:
        """In words that both partwise and DuckDB take."""
        return [
            f"count(distinct {value.name}) as a{at}" if name == "distinct" else f"{name}({value.name}) as a{at}"
            for at, (name, value) in enumerate(self.aggregates)
        ]

    def job(self) -> list[str]:
        names = [] if self.has_header else ["--columns", ",".join(column.name for column in self.columns)]
        keys = ", ".join(key.name for key in self.key_columns())
        return ["group", "--by", keys, "--agg", ", ".join(self.calls()), "--parts", "1", "--format", "csv", *names]

    def sql(self, source: Path) -> str:
        types = {column.name: sql_type(column) for column in self.columns}
        rows = f"read_csv('{source}', header={self.has_header}, auto_detect=false, quote='\"', columns={types})"
        keys = ", ".join(key.name for key in self.key_columns())
        return f"SELECT {keys}, {', '.join(self.calls())} FROM {rows} GROUP BY {keys} ORDER BY {keys}"

    def differences(self, ours: Path, theirs: Path) -> str:
        """SQL that counts the rows in which two outputs differ. DuckDB's `first` and `last` are any value of a group."""
        types = {key.name: "VARCHAR" for key in self.key_columns()} | {
            f"a{at}": "DOUBLE" for at in range(len(self.aggregates))
        }
        sides = [
            f"read_csv('{path}', header={has_header}, auto_detect=false, columns={types})"
            for path, has_header in ((ours, True), (theirs, False))
        ]
        alike = [f"a.{key.name} = b.{key.name}" for key in self.key_columns()]
        for at, (name, _) in enumerate(self.aggregates):
            if name not in ("first", "last"):
                alike.append(
                    f"(abs(a.a{at} - b.a{at}) <= 1e-6 + 1e-9 * abs(b.a{at}) OR coalesce(a.a{at}, b.a{at}) IS NULL)"
                )
        return (
            f"SELECT count(*) FROM {sides[0]} a POSITIONAL JOIN {sides[1]} b WHERE ({' AND '.join(alike)}) IS NOT TRUE"
        )


def sql_type(column: Column) -> str:
    """Decimals are floats to the peers, which is their quickest way."""
    if column.kind in ("number", "whole", "signed"):
        return "BIGINT"
    return "DOUBLE" if column.kind in ("decimal", "price") else "VARCHAR"
