"""Turns keywords into the words of a command line. The command's own grammar says which keywords there are."""

import keyword
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, SupportsIndex, TypeAlias

from partwise import _native
from partwise._errors import ArgumentError

Scalar: TypeAlias = str | int | os.PathLike[str]
Option: TypeAlias = Scalar | Sequence[Scalar] | Mapping[str, Scalar] | None

# Their values are NAME=VALUE. In an expression, that would be a comparison.
_TAKE_DICTS = ("columns", "define", "rename")


class Definition(NamedTuple):
    flag: str
    kind: str
    heading: str
    help: str


@cache
def definitions(command: str) -> dict[str, Definition]:
    """By their keywords."""
    found = {}
    for flag, kind, heading, text in _native.options(command):
        name = flag.replace("-", "_")
        found[f"{name}_" if keyword.iskeyword(name) else name] = Definition(f"--{flag}", kind, heading, text)
    return found


def words_of(command: str, options: Mapping[str, Option]) -> list[str]:
    """Each value is joined to its flag by `=`, so that none can pass for a flag."""
    words = []
    for name, value in options.items():
        definition = definitions(command).get(name)
        if definition is None:
            raise _unknown(command, name)
        if value is None:
            continue
        if definition.kind != "switch":
            words += [f"{definition.flag}={text}" for text in _texts(name, value, definition.kind)]
        elif not isinstance(value, bool):
            raise ArgumentError(f"`{name}` takes True or False, not {value!r}")
        elif value:
            words.append(definition.flag)
    return words


def _texts(name: str, value: object, kind: str) -> list[str]:
    if kind == "comma list" and isinstance(value, str):
        return value.split(",")
    if name in _TAKE_DICTS and isinstance(value, Mapping):
        return [f"{text_of(name, key)}={text_of(name, item)}" for key, item in value.items()]
    if kind == "value" or isinstance(value, str | bytes) or not isinstance(value, Sequence):
        return [text_of(name, value)]
    texts = [text_of(name, item) for item in value]
    if name == "columns" and any("," in text for text in texts):
        raise ArgumentError("a name in the list of `columns` cannot hold a comma")
    return texts


def text_of(name: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        path = os.fsdecode(value)
        return os.path.join(os.curdir, path) if path == "-" else path
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, SupportsIndex) and not isinstance(value, bool):
        return str(value.__index__())
    raise ArgumentError(f"`{name}` takes a str, an int or a path, not {value!r}")


def _unknown(command: str, name: str) -> ArgumentError:
    from difflib import get_close_matches

    if command == "job" and name in definitions("group"):
        return ArgumentError(f"`{name}` does not apply to a job of Python functions")
    guess = "".join(f"; did you mean `{near}`?" for near in get_close_matches(name, definitions(command), 1))
    return ArgumentError(f"{command} has no option `{name}`{guess}")


def list_options(function: Callable[..., object], command: str) -> None:
    """Adds a command's options to a function's docstring, for `help`."""
    lines, heading = [re.sub(r"\n +", "\n", function.__doc__ or "").strip()], None
    for name, definition in sorted(definitions(command).items(), key=lambda item: item[1].heading):
        if definition.heading != heading:
            heading = definition.heading
            lines.append(f"\n{heading}:")
        lines.append(f"    {name}: {definition.help}")
    function.__doc__ = "\n".join(lines)
