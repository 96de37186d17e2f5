"""How often each word occurs.

python examples/python/wordcount.py README.md counts
"""

from collections.abc import Iterator

import partwise


def mapper(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def combiner(a: int, b: int) -> int:
    return a + b


if __name__ == "__main__":
    partwise.Job(mapper, combiner=combiner).main()
