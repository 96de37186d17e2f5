"""What a finished job gives back."""

from typing import TYPE_CHECKING, Any

from partwise._errors import Error

if TYPE_CHECKING:
    from arro3.core import Table

_SHOWN_ROWS = 20
_SHOWN_CHARACTERS = 60


class Result:
    """A finished job. If it had no `output`, this holds its rows, which Polars, DuckDB and pyarrow read as they are.

    `counters` has `read`, `used`, `filtered`, `skipped`, `rejected` and `written`. `files` has a dict for each file of
    the output, with its `path` in the folder, its `part`, its `rows` and its `bytes`.
    """

    __module__ = "partwise"

    def __init__(self, counters: dict[str, Any], files: list[dict[str, Any]], _table: "Table | None") -> None:
        self.counters = counters
        self.files = files
        self._table = _table

    @property
    def columns(self) -> list[str]:
        """The names of the columns of the rows that it holds."""
        return [] if self._table is None else self._table.column_names

    def rows(self) -> list[tuple[Any, ...]]:
        """The rows, with Python's types: a number is an `int`, or a `Decimal` if any in its column has a fraction."""
        return _rows(self._held())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self._held().__arrow_c_stream__(requested_schema)

    def _held(self) -> "Table":
        if self._table is None:
            raise Error("the result holds no rows, since the job had an output or was a dry run")
        return self._table

    def _preview(self) -> tuple[list[list[str]], str]:
        """A header and the first rows, or else the first files; and a line that counts them all."""
        if self._table is None:
            header, count, noun = ["path", "part", "rows", "bytes"], len(self.files), "file"
            rows = [tuple(file[name] for name in header) for file in self.files[:_SHOWN_ROWS]]
        else:
            header, count, noun = self.columns, self._table.num_rows, "row"
            rows = _rows(self._table.slice(0, min(count, _SHOWN_ROWS))) if count else []
        shown = f"the first {len(rows)} of " if len(rows) < count else ""
        return [
            [_cell(value) for value in row] for row in [header, *rows]
        ], f"{shown}{count:,} {noun}{'s' * (count != 1)}"

    def __repr__(self) -> str:
        rows, count = self._preview()
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        padded = (
            [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows
        )
        return "\n".join([*("  ".join(row).rstrip() for row in padded), f"({count})"])

    def _repr_html_(self) -> str:
        from html import escape

        (header, *rows), count = self._preview()
        head = "".join(f"<th>{escape(name)}</th>" for name in header)
        body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in rows)
        return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table><small>{count}</small>"


def _rows(table: "Table") -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    if len(text) > _SHOWN_CHARACTERS:
        text = text[: _SHOWN_CHARACTERS - 3] + "..."
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _width(text: str) -> int:
    from unicodedata import east_asian_width

    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)
