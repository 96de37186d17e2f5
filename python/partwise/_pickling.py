"""How functions, values and exceptions pass between processes.

A class that is defined in a script or a notebook cannot be imported, so it travels once, with the functions. After
that, values and exceptions name it by its place in that list.
"""

import contextlib
import io
import marshal
import pickle
import traceback
from types import CodeType, TracebackType
from typing import Any

import cloudpickle


class _FunctionPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle would drop the name of its file, which a traceback needs.
            return marshal.loads, (marshal.dumps(obj),)
        reduced = super().reducer_override(obj)
        if reduced is not NotImplemented and isinstance(obj, type):
            self.classes.append(obj)
        return reduced


def dump_functions(functions: object) -> tuple[bytes, list[type]]:
    """Also returns the classes that went with them."""
    file = io.BytesIO()
    pickler = _FunctionPickler(file)
    pickler.dump((functions, _LateList(pickler.classes)))
    return file.getvalue(), pickler.classes


class _LateList:
    """Is pickled as the list that it holds by then."""

    def __init__(self, items: list[type]) -> None:
        self.items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (tuple(self.items),)


# In a worker, the classes that came with the functions.
worker_classes: list[type] = []


def known_class(place: int) -> type:
    return worker_classes[place]


class _ValuePickler(pickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        if isinstance(obj, type) and obj in worker_classes:
            return known_class, (worker_classes.index(obj),)
        return NotImplemented


class _ThoroughPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: object) -> Any:
        reduced = _ValuePickler.reducer_override(self, obj)
        return super().reducer_override(obj) if reduced is NotImplemented else reduced


def dump_value(value: object) -> bytes:
    """Tries the quick ways first."""
    try:
        if not worker_classes:
            return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        _ValuePickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        _ThoroughPickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


def summary(exception: BaseException) -> str:
    """Such as `ValueError: not a number`."""
    text = ""
    with contextlib.suppress(Exception):
        text = str(exception).encode(errors="backslashreplace").decode()
    return f"{type(exception).__name__}: {text}" if text else type(exception).__name__


def pack_exception(exception: BaseException | None) -> bytes:
    """Packs it and its causes, each with the places in its traceback."""
    chain: list[tuple[bytes, str, list[tuple[str, int, str]], bool]] = []
    while exception and len(chain) < 8:
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = dump_value(exception)
        frames = traceback.walk_tb(exception.__traceback__)
        places = [(frame.f_code.co_filename, line or 0, frame.f_code.co_name) for frame, line in frames]
        chain.append((pickled, summary(exception), places, exception.__suppress_context__))
        exception = exception.__cause__ if exception.__suppress_context__ else exception.__context__
    return pickle.dumps(chain)


def unpack_exception(packed: bytes, classes: list[type]) -> BaseException | None:
    """One that cannot be rebuilt becomes a `RuntimeError` with its text."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return classes.__getitem__ if found is known_class else found

    cause = None
    for pickled, text, places, is_direct_cause in reversed(pickle.loads(packed)):
        exception: BaseException = RuntimeError(text)
        with contextlib.suppress(Exception):
            exception = Unpickler(io.BytesIO(pickled)).load()
        setattr(exception, "__cause__" if is_direct_cause else "__context__", cause)
        cause = exception.with_traceback(_traceback(places))
    return cause


def _traceback(places: list[tuple[str, int, str]]) -> TracebackType | None:
    """A real traceback, so that a terminal and a notebook each show the lines in their own way."""
    later = None
    for file, line, function in reversed(places):
        code = compile("__import__('sys')._getframe()", file, "eval").replace(co_name=function, co_firstlineno=line)
        later = TracebackType(later, eval(code, {}), -1, line)
    return later
