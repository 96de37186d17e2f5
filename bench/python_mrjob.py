"""The job in examples/python that the variable JOB names, for mrjob. Its local runner has no partitioner, so each
pair's part is in its key."""

import importlib
import os
from collections.abc import Iterator
from functools import reduce
from typing import Any

from mrjob.job import MRJob
from mrjob.protocol import RawProtocol

job = importlib.import_module(os.environ["JOB"])
partitioner = getattr(job, "partitioner", None)


class Peer(MRJob):  # type: ignore[misc]
    OUTPUT_PROTOCOL = RawProtocol

    def mapper(self, _: None, line: str) -> Iterator[tuple[Any, Any]]:
        for key, value in job.mapper(line):
            yield (partitioner(key, value), key) if partitioner else key, value

    def combiner(self, key: Any, values: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        yield key, reduce(job.combiner, values)

    def reducer(self, key: Any, values: Iterator[Any]) -> Iterator[tuple[str, str]]:
        total = reduce(job.combiner, values)
        yield from job.reducer(key[1], [total]) if partitioner else [(key, str(total))]


if __name__ == "__main__":
    Peer.run()
