"""Traffic for each phone, in four files by carrier prefix: other, 13, 15, 18.

python examples/python/phone.py samples/HTTP.dat by-carrier
"""

from collections.abc import Iterable, Iterator

import partwise

# The bytes up and down.
Traffic = tuple[int, int]
CARRIERS = {"13": 1, "15": 2, "18": 3}


def mapper(line: str) -> Iterator[tuple[str, Traffic]]:
    # Some rows lack the site and its category, so the bytes are counted from the end.
    fields = line.split("\t")
    yield fields[1], (int(fields[-3]), int(fields[-2]))


def partitioner(phone: str, traffic: Traffic) -> int:
    return CARRIERS.get(phone[:2], 0)


def combiner(a: Traffic, b: Traffic) -> Traffic:
    return a[0] + b[0], a[1] + b[1]


def reducer(phone: str, totals: Iterable[Traffic]) -> Iterator[tuple[str, str]]:
    for up, down in totals:
        yield phone, f"{up}\t{down}\t{up + down}"


if __name__ == "__main__":
    partwise.Job(mapper, reducer, combiner, partitioner, parts=4).main()
