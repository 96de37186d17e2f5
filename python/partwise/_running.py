"""Sees one job through: its temporary files, progress, Ctrl-C, notes, and the outcome as a result or an error."""

import json
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from partwise import _native
from partwise._errors import ArgumentError, Error, JobWarning
from partwise._options import Option, text_of
from partwise._progress import Progress
from partwise._result import Result

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from partwise._arrow import Piece
    from partwise._job import Call


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Input: TypeAlias = str | os.PathLike[str] | ArrowStream | Sequence["Input"]


class Scratch(NamedTuple):
    holder: str
    has_tables: bool


class Workspace:
    """Closing it removes the temporary folder, which is made only for tables, held rows and a cluster's program."""

    def __init__(self, options: Mapping[str, Option]) -> None:
        self._options = options
        self._folder: TemporaryDirectory[str] | None = None
        self._pieces: dict[str, Piece] = {}
        self.holder = "" if options.get("output") is not None else os.path.join(self._temporary(), "rows")

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _temporary(self) -> str:
        from tempfile import TemporaryDirectory

        if self._folder is None:
            # The engine says what is wrong with any other `temp_dir`.
            given = self._options.get("temp_dir")
            within = given if isinstance(given, str | os.PathLike) and os.path.isdir(given) else None
            self._folder = TemporaryDirectory(prefix="partwise-", dir=within, ignore_cleanup_errors=True)
        return self._folder.name

    def paths_of(self, inputs: Sequence[Input]) -> list[str]:
        paths = []
        for given in inputs:
            if isinstance(given, str | os.PathLike):
                paths.append(text_of("input", given))
            elif hasattr(given, "__arrow_c_stream__"):
                from partwise._arrow import write_table

                for piece in write_table(given, os.path.join(self._temporary(), f"table-{len(self._pieces)}")):
                    self._pieces[piece.path] = piece
                    paths.append(piece.path)
            elif isinstance(given, list | tuple) and given:
                paths += self.paths_of(given)
            else:
                raise ArgumentError(f"an input is a path, a table with __arrow_c_stream__ or a list, not {given!r:.80}")
        return paths

    def result(self, words: list[str], call: "Call | None", held: str | None = None) -> Result:
        """`held` is the format of the rows that the words send to the holder."""
        outcome = self.outcome(words, call)
        held = outcome.get("held", held)
        if held is None:
            return Result(outcome["counters"], outcome["files"], None)
        from partwise._arrow import read_rows

        return Result(outcome["counters"], [], read_rows(self.holder, outcome["files"], held))

    def outcome(self, words: list[str], call: "Call | None") -> dict[str, Any]:
        scratch = Scratch(self.holder, bool(self._pieces))

        def pack() -> tuple[str, list[str], list[str]]:
            from partwise import _cluster

            request = _cluster.Request(words, scratch, call and call._replace(classes=[]), _cluster.python_version())
            return _cluster.pack(self._temporary(), request)

        run = _native.RunningJob(words, scratch, call, pack)
        outcome: dict[str, Any] = json.loads(_wait(run, is_quiet=bool(self._options.get("quiet"))))
        for text, is_warning in run.notes():
            if is_warning:
                _warn(self._naming_tables(text))
        if "error" in outcome:
            cause = outcome["error"]["exception"]
            raise self._error(outcome["error"]) from call.unpack(bytes(cause)) if call and cause else None
        return outcome

    def _naming_tables(self, text: str) -> str:
        for piece in self._pieces.values():
            text = text.replace(piece.path, piece.table)
        return text

    def _error(self, fields: dict[str, Any]) -> Error:
        message, file, line = fields["message"], fields["file"], fields["line"]
        if piece := self._pieces.get(file):
            file = piece.table
            if line is not None:
                # The first row of a Parquet file is its line 2.
                row = piece.rows_before + line - 1
                message, line = message.replace(f"{piece.path}, line {line}", f"{file}, row {row}", 1), row
        error = Error(self._naming_tables(message).rstrip())
        error.file, error.line, error.column, error._status = file, line, fields["column"], fields["status"]
        return error


def _wait(run: _native.RunningJob, is_quiet: bool) -> str:
    """Any exception, such as that of Ctrl-C, stops the job and waits while it clears up. A second does not wait."""
    progress, told = Progress(), 0
    try:
        while True:
            outcome = run.wait(0.05)
            notes = [] if is_quiet else run.notes()
            for text, is_warning in notes[told:]:
                if not is_warning:
                    progress.note(text)
            told = len(notes)
            if outcome is not None:
                return outcome
            if not is_quiet:
                progress.show(*run.progress())
    except BaseException:
        run.interrupt()
        while run.wait(0.05) is None:
            pass
        raise
    finally:
        progress.close()


def _warn(text: str) -> None:
    """The warning names the user's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, JobWarning, stacklevel=level)
