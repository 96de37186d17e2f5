"""A worker process. `partwise._native.Channel` has its loop, and calls on a `Host` for what is rare."""

import datetime
import faulthandler
import itertools
import math
import numbers
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from partwise import _native, _pickling

_MOST_WARNINGS = 100
_EPOCH = datetime.datetime(1970, 1, 1)

# Whether this is a worker that is importing the modules of a job's functions.
is_loading = False


def main() -> None:
    """Keeps the pipes to itself: the job's code reads nothing from stdin, and what it prints goes to stderr."""
    replies = os.fdopen(os.dup(1), "wb")
    channel = _native.Channel(replies)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2 if sys.stderr else os.open(os.devnull, os.O_WRONLY), 1)
    if sys.stderr:
        sys.stdout = sys.stderr
        faulthandler.enable()
    if hasattr(os, "register_at_fork"):
        # A fork that kept the pipe open would hide this process's death.
        os.register_at_fork(after_in_child=replies.close)
    channel.serve(Host())


class Host:
    dumps = staticmethod(_pickling.dump_value)
    loads = staticmethod(pickle.loads)

    def __init__(self) -> None:
        self._warnings: dict[str, None] = {}
        self._told = 0
        warnings.showwarning = self._keep_warning

    def load(self, pickled: bytes) -> None:
        global is_loading
        is_loading = True
        (sys.argv, self.functions), _pickling.worker_classes[:] = pickle.loads(pickled)
        is_loading = False

    def _keep_warning(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: object = None,
        line: object = None,
    ) -> None:
        if len(self._warnings) < _MOST_WARNINGS:
            text = f"{filename}:{lineno}: {category.__name__}: {message}"
            self._warnings[text.encode(errors="backslashreplace").decode()] = None

    def take_warnings(self) -> list[str]:
        told, self._told = self._told, len(self._warnings)
        return list(self._warnings)[told:]

    @staticmethod
    def describe(exception: BaseException, packs: bool) -> tuple[str, bytes]:
        return _pickling.summary(exception), _pickling.pack_exception(exception) if packs else b""

    @staticmethod
    def chain(first: list[Any], next_values: Callable[[], list[Any] | None]) -> Iterator[Any]:
        return itertools.chain(first, itertools.chain.from_iterable(iter(next_values, None)))

    @staticmethod
    @cache
    def is_exact_type(kind: type) -> bool:
        from decimal import Decimal

        return issubclass(kind, (numbers.Rational, Decimal, datetime.date, datetime.time, datetime.timedelta))

    @staticmethod
    def split_number(value: Any) -> tuple[float, int] | None:
        """The nearest float to a number or a time, and the rest to 60 places. `None` for anything else."""
        if isinstance(value, datetime.datetime):
            value = value.replace(tzinfo=None) - _EPOCH - (value.utcoffset() or datetime.timedelta())
        elif isinstance(value, datetime.date):
            value -= _EPOCH.date()
        elif isinstance(value, datetime.time):
            return Host.split_number(datetime.datetime.combine(_EPOCH, value))
        if isinstance(value, datetime.timedelta):
            value //= datetime.timedelta.resolution
        if not isinstance(value, numbers.Number) or isinstance(value, complex):
            return None
        number: Any = value
        if number != number:  # noqa: PLR0124
            return None
        if abs(number) == math.inf:
            return float(number), 0
        top, bottom = (int(number), 1) if isinstance(number, numbers.Integral) else number.as_integer_ratio()
        nearest = float(max(min(number, sys.float_info.max), -sys.float_info.max))
        near_top, near_bottom = nearest.as_integer_ratio()
        return nearest, (top * near_bottom - near_top * bottom) * 10**60 // (bottom * near_bottom)
