"""Tables in and out. They pass through temporary Parquet files, so their values mean what they would in any such file."""

import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from arro3.core import Array, DataType, Field, RecordBatch, RecordBatchReader, Schema, Table
from arro3.io import read_parquet, write_parquet

from partwise._errors import Error

# Each piece is written in one call, during which Python cannot hear of Ctrl-C.
_PIECE_ROWS = 1 << 18
_PIECE_BYTES = 32 << 20


class Piece(NamedTuple):
    """A file with some of a table's rows."""

    path: str
    table: str
    rows_before: int


def write_table(table: Any, stem: str) -> list[Piece]:
    name, pieces, rows = f"<{type(table).__name__}>", list[Piece](), 0
    polars = sys.modules.get("polars")
    if polars and isinstance(table, polars.DataFrame):
        # Polars hands over a column of only nulls with a buffer that Arrow does not allow.
        table = table.cast({polars.Null: polars.String})
    try:
        for piece in _pieces(RecordBatchReader.from_stream(table)):
            pieces.append(Piece(f"{stem}-{len(pieces)}.parquet", name, rows))
            write_parquet(_storable(piece), pieces[-1].path, compression="snappy", dictionary_enabled=False)
            rows += piece.num_rows
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as cause:  # A panic in the library is no Exception.
        raise Error(f"cannot read the table {name}: {cause}") from cause
    return pieces


def _pieces(reader: RecordBatchReader) -> Iterator[Table]:
    """There is at least one, so that a table with no rows still has its columns."""
    schema, batches, rows, size = reader.schema, list[RecordBatch](), 0, 0
    for whole in reader:
        for start in range(0, whole.num_rows, _PIECE_ROWS):
            if rows >= _PIECE_ROWS or size >= _PIECE_BYTES:
                yield Table.from_batches(batches, schema=schema)
                batches, rows, size = [], 0, 0
            batches.append(whole.slice(start, min(_PIECE_ROWS, whole.num_rows - start)))
            rows, size = rows + batches[-1].num_rows, size + batches[-1].nbytes
    yield Table.from_batches(batches, schema=schema)


def _storable(table: Table) -> Table:
    """Casts the types that Parquet lacks. Whole seconds would otherwise be stored as plain integers."""
    for index, name in enumerate(table.column_names):
        stored = own = table.schema.field(index).type
        if DataType.is_dictionary(own) and own.value_type:
            stored = own.value_type
        if DataType.is_date64(stored):
            stored = DataType.date32()
        elif stored.time_unit == "s" and DataType.is_timestamp(stored):
            stored = DataType.timestamp("ms", tz=stored.tz)
        elif stored.time_unit == "s" and DataType.is_time(stored):
            stored = DataType.time32("ms")
        if stored != own:
            table = table.set_column(index, name, table.column(index).cast(stored))
    return table


def read_rows(holder: str, files: list[dict[str, Any]], held: str) -> Table:
    """The rows of a file, or of a folder's parts with a first column that names each row's part."""
    read = _read_lines if held == "lines" else _read_parquet
    if not os.path.isdir(holder):
        return read(holder)
    schema, batches = Schema([]), []
    for file in files:
        table, part, name = read(os.path.join(holder, file["path"])), file["part"], "part"
        while name in table.column_names:
            name += "_"
        field = Field(name, DataType.int64() if isinstance(part, int) else DataType.string(), nullable=True)
        schema = table.schema.insert(0, field)
        for batch in table.to_batches():
            batches.append(RecordBatch([Array([part] * batch.num_rows, field.type), *batch.columns], schema=schema))
    return Table.from_batches(batches, schema=schema)


def _read_parquet(path: str) -> Table:
    reader = read_parquet(path)
    return Table.from_batches(schema=reader.schema, batches=list(reader))


def _read_lines(path: str) -> Table:
    with open(path, encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        return Table.from_pydict({"line": Array([line.removesuffix("\n") for line in file], DataType.string())})
