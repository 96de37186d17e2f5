"""Sessions, energy and minutes for each charging pile, in twelve files by starting month.

python examples/python/charging.py samples/charges.csv by-month
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import partwise

# The month, sessions, kWh and minutes.
Usage = tuple[int, int, int, int]
MINUTE = timedelta(minutes=1)


def mapper(line: str) -> Iterator[tuple[str, Usage]]:
    pile, kwh, start, end = line.split(",")
    started = datetime.fromisoformat(start)
    yield pile, (started.month, 1, int(kwh), (datetime.fromisoformat(end) - started) // MINUTE)


def partitioner(pile: str, usage: Usage) -> int:
    return usage[0] - 1


def combiner(a: Usage, b: Usage) -> Usage:
    return a[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


def reducer(pile: str, totals: Iterable[Usage]) -> Iterator[tuple[str, str]]:
    for _, sessions, kwh, minutes in totals:
        yield pile, f"{pile},{sessions},{kwh},{minutes}"


if __name__ == "__main__":
    partwise.Job(mapper, reducer, combiner, partitioner, parts=12).main()
