"""A job whose steps are Python functions."""

import inspect
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn

from partwise import _pickling, _worker
from partwise._errors import ArgumentError, Error
from partwise._keywords import refuse_without_output
from partwise._options import Option, Scalar, definitions, list_options, text_of, words_of
from partwise._result import Result
from partwise._running import Input, Workspace

_START_WORKER = "import sys; sys.path[:] = sys.argv[1:]; import partwise._worker; partwise._worker.main()"


class Job:
    """A MapReduce job. Its functions run on every core, in processes of their own.

    mapper: Takes a line without its end, or the fields that `columns` names. It yields `(key, value)` pairs. A key is
        a `str`, an `int` or a tuple of those, and a value is anything that can be pickled.
    reducer: Takes a key and an iterator over its values, which come in input order. It yields `(key, value)` pairs,
        which are written with a tab between, or whole lines.
    combiner: Merges two values into one, so that the reducer gets one total. It must be associative and
        commutative. Without a reducer, each key is written with its total.
    partitioner: Takes a key and a value, and returns a number below `parts`; or without `parts`, a part's name.
    parts: The number of files. Without a partitioner, keys go to them by Hadoop's hash.
    sort_values_by: Takes a value and returns what orders it among its key's, as the `key` of `sorted` does.
    columns: The header's names, or the indices from 0, of the fields that the mapper takes as its arguments.
    name: Each part's path in the output folder, such as `"month={part}/usage.tsv.gz"`.

    A job with only a mapper, and perhaps a partitioner, does not sort: it writes what is yielded, in input order.
    """

    __module__ = "partwise"

    def __init__(
        self,
        mapper: Callable[..., Iterable[Any] | None],
        reducer: Callable[[Any, Iterator[Any]], Iterable[Any] | None] | None = None,
        combiner: Callable[[Any, Any], Any] | None = None,
        partitioner: Callable[[Any, Any], int | str | None] | None = None,
        parts: int | None = None,
        sort_values_by: Callable[[Any], Any] | None = None,
        columns: str | Sequence[str | int] | None = None,
        name: str | None = None,
    ) -> None:
        functions = {
            "mapper": mapper,
            "reducer": reducer,
            "combiner": combiner,
            "partitioner": partitioner,
            "sort_values_by": sort_values_by,
        }
        for role, function in functions.items():
            if not callable(function) and (function is not None or role == "mapper"):
                raise ArgumentError(f"`{role}` takes a function, not {function!r}")
        if parts is not None and (isinstance(parts, bool) or not isinstance(parts, int) or not 0 < parts < 1 << 32):
            raise ArgumentError(f"`parts` takes a whole number from 1, not {parts!r}")
        self._columns: list[str | int] = [*(columns.split(",") if isinstance(columns, str) else columns or [])]
        if columns is not None and not (self._columns and all(type(column) in (str, int) for column in self._columns)):
            raise ArgumentError(f"`columns` takes a list of names or indices, not {columns!r}")
        if parts is None and partitioner is None:
            parts = 1
        is_map_only = reducer is None and combiner is None and sort_values_by is None
        self._functions = SimpleNamespace(
            **functions, parts=parts, is_map_only=is_map_only, takes_tuple=_takes_tuple(mapper, len(self._columns))
        )
        self._outline = Outline(
            parts=parts,
            name=None if name is None else text_of("name", name),
            has_partitioner=partitioner is not None,
            combines_early=combiner is not None and sort_values_by is None,
            is_map_only=is_map_only,
        )

    def run(self, *inputs: Input, output: Scalar | None = None, **options: Option) -> Result:
        """Runs the job, and writes a file for each part in the folder `output`, which appears whole or not at all.

        An input is a path, or with `columns`, a table with `__arrow_c_stream__`. Without `output`, the result holds
        each line with its part. The options that are about fields need `columns`.
        """
        flags, options = words_of("job", options), {**options, "output": output}
        refuse_without_output("job", options)
        is_held = output is None and not options.get("dry_run")
        if is_held and options.get("max_bad") is not None and options.get("rejects") is None:
            raise ArgumentError("`max_bad` needs an `output`, or `rejects` to name a file for the bad rows")
        if not inputs:
            raise ArgumentError('there is no input; name a file, or "-" for stdin')
        call = self._call(is_held=is_held)
        with closing(Workspace(options)) as workspace:
            paths = [*workspace.paths_of(inputs), workspace.holder if output is None else text_of("output", output)]
            words = ["job", *flags, *["--no-sync"] * is_held, "--", *paths]
            return workspace.result(words, call, "lines" if is_held else None)

    def try_on(self, text: str | bytes, **options: Option) -> dict[str, str]:
        """Runs the job on the contents of one file, and returns each part's text by its path. This is for tests.

        It takes the options of `run` that say how the input is read.
        """
        words = ["job", *words_of("job", options), "--", "input", "output"]
        for name in options:
            if definitions("job")[name].heading != "Input":
                raise ArgumentError(f"`{name}` does not apply to try_on")
        call = self._call(trial=text.encode(errors="surrogatepass") if isinstance(text, str) else bytes(text))
        with closing(Workspace({"output": "output"})) as workspace:
            kept = workspace.outcome(words, call)["kept"]
        return {path: bytes(part).decode(errors="backslashreplace") for path, part in kept.items()}

    def main(self, args: Sequence[str] | None = None) -> None:
        """Runs the job as a program: `python job.py [OPTIONS] INPUT... OUTPUT`. Its `--help` lists the options.

        It returns if the job is done. Otherwise it exits with 1 if the job failed, 2 if it or an option is wrong, and
        130 if it was interrupted.
        """
        words = [os.path.basename(sys.argv[0]) or "job", *(sys.argv[1:] if args is None else args)]
        signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
        is_main_thread = threading.current_thread() is threading.main_thread()
        taken = [number for number in signals if is_main_thread and signal.getsignal(number) is signal.SIG_DFL]
        try:
            for number in taken:
                signal.signal(number, signal.default_int_handler)
            with closing(Workspace({"output": "given", "quiet": "-q" in words or "--quiet" in words})) as workspace:
                print(workspace.outcome(words, self._call(is_main=True)).get("help", ""), end="")
        except Error as error:
            if error.__cause__:
                traceback.print_exception(error.__cause__)
            _exit(str(error), error._status)
        except KeyboardInterrupt:
            _exit("interrupted", 130)
        finally:
            for number in taken:
                signal.signal(number, signal.SIG_DFL)

    def _call(self, trial: bytes | None = None, is_main: bool = False, is_held: bool = False) -> "Call":
        """The functions are pickled for each run, with the variables that they use as those are then."""
        if _worker.is_loading:
            advice = 'run it under `if __name__ == "__main__":`'
            raise Error(f"a worker imports the module of the job's functions, which starts a job again; {advice}")
        try:
            pickled, classes = _pickling.dump_functions((sys.argv, self._functions))
        except Exception as cause:
            advice = "open files, connections and locks inside the functions"
            raise Error(f"the job's functions cannot be sent to its workers: {cause}; {advice}") from cause
        outline = self._outline._replace(name=None) if is_held else self._outline
        return Call(outline, self._columns, trial, is_main, pickled, classes)


list_options(Job.run, "job")


class Outline(NamedTuple):
    parts: int | None
    name: str | None
    has_partitioner: bool
    combines_early: bool
    is_map_only: bool


class Call(NamedTuple):
    """One run of a job, as `partwise._native.RunningJob` takes it."""

    outline: Outline
    columns: list[str | int]
    trial: bytes | None
    is_main: bool
    pickled: bytes
    classes: list[type]

    @property
    def worker(self) -> list[str]:
        """The command that starts a worker, which imports what this process would."""
        flags = ["-O"] * sys.flags.optimize + ["-B"] * sys.dont_write_bytecode + [f"-Xutf8={sys.flags.utf8_mode}"]
        return [sys.executable, *flags, "-c", _START_WORKER, *(path for path in sys.path if isinstance(path, str))]

    def unpack(self, exception: bytes) -> BaseException | None:
        return _pickling.unpack_exception(exception, self.classes)


def _takes_tuple(mapper: Callable[..., object], fields: int) -> bool:
    """Whether the mapper has room for only one of several fields, and so gets them all as one tuple."""
    try:
        signature = inspect.signature(mapper)
    except ValueError:  # A built-in function may have none.
        return False
    for count in (max(fields, 1), 1):
        with suppress(TypeError):
            signature.bind(*range(count))
            return count < fields
    given = f"{fields} field{'s' * (fields != 1)}" if fields else "a line"
    raise ArgumentError(f"the mapper gets {given}, but takes {signature}")


def _exit(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
