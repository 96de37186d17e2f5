"""The commands as functions, with a keyword for each option."""

from contextlib import closing

from partwise._errors import ArgumentError
from partwise._options import Option, Scalar, definitions, list_options, text_of, words_of
from partwise._result import Result
from partwise._running import Input, Workspace

# These say how files are laid out.
_FOR_FILES = ("format", "compress", "bom", "name")


def group(*inputs: Input, **options: Option) -> Result:
    """Gives one row for each key, with its counts, sums and other aggregates.

    An input is a path or a table with `__arrow_c_stream__`. Without `output`, the result holds the rows.
    """
    return _command("group", [], inputs, options)


def map(*inputs: Input, **options: Option) -> Result:
    """Gives one computed row for each row, in input order. It also converts between formats.

    An input is a path or a table with `__arrow_c_stream__`. Without `output`, the result holds the rows.
    """
    return _command("map", [], inputs, options)


def split(*inputs: Input, **options: Option) -> Result:
    """Copies rows, byte for byte, into a file for each part.

    An input is a path or a table with `__arrow_c_stream__`. Without `output`, the result holds the rows.
    """
    return _command("split", [], inputs, options)


def sort(*inputs: Input, **options: Option) -> Result:
    """Sorts rows stably, unchanged or with computed columns.

    An input is a path or a table with `__arrow_c_stream__`. Without `output`, the result holds the rows.
    """
    return _command("sort", [], inputs, options)


def run(job_file: Scalar, /, *inputs: Input, **options: Option) -> Result:
    """Runs a job that is kept in a TOML file. Inputs and options replace the file's own.

    If neither names an output, the result holds the rows.
    """
    return _command("run", [text_of("job_file", job_file)], inputs, options)


for _function in (group, map, split, sort, run):
    list_options(_function, _function.__name__)


def _command(command: str, first: list[str], inputs: tuple[Input, ...], options: dict[str, Option]) -> Result:
    flags = words_of(command, options)
    if command != "run":
        refuse_without_output(command, options)
    with closing(Workspace(options)) as workspace:
        return workspace.result([command, *flags, "--", *first, *workspace.paths_of(inputs)], None)


def refuse_without_output(command: str, options: dict[str, Option]) -> None:
    if options.get("output") is not None or options.get("dry_run"):
        return
    for name, value in options.items():
        if value and (name in _FOR_FILES or definitions(command)[name].heading == "Replacing output"):
            raise ArgumentError(f"`{name}` needs an `output`")
