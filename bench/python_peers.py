"""Runs the functions of a job in examples/python without partwise: python_peers.py PEER JOB INPUT OUTPUT."""

import importlib
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

PARTS = {"charging": 12, "phone": 4, "wordcount": 1}


def load(name: str) -> Any:
    """The examples' folder is on PYTHONPATH, for the peers' own workers too."""
    return importlib.import_module(name)


def lines_of(name: str, totals: Iterable[tuple[str, Any]]) -> Iterator[str]:
    reducer = getattr(load(name), "reducer", None)
    for key, total in sorted(totals):
        if reducer is None:
            yield f"{key}\t{total}"
        else:
            for written, value in reducer(key, [total]):
                yield f"{written}\t{value}"


def loop(name: str, source: str, output: str) -> None:
    """A dict for each part. Word count adds its counts itself, as anyone would."""
    job = load(name)
    mapper, combiner, partitioner = job.mapper, job.combiner, getattr(job, "partitioner", None)
    parts: list[dict[str, Any]] = [{} for _ in range(PARTS[name])]
    with open(source, encoding="utf-8") as lines:
        if partitioner is None:
            counts = parts[0]
            for line in lines:
                for key, value in mapper(line):
                    counts[key] = counts.get(key, 0) + value
        else:
            for line in lines:
                for key, value in mapper(line[:-1]):
                    totals = parts[partitioner(key, value)]
                    totals[key] = combiner(totals[key], value) if key in totals else value
    os.mkdir(output)
    for number, totals in enumerate(parts):
        with open(Path(output, f"part-{number:05}"), "w", encoding="utf-8") as part:
            part.writelines(f"{line}\n" for line in lines_of(name, totals.items()))


def spark(name: str, source: str, output: str) -> None:
    """Prints its time, which leaves out starting the JVM."""
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    from pyspark import SparkConf, SparkContext

    settings = [("spark.ui.enabled", "false"), ("spark.ui.showConsoleProgress", "false"), ("spark.log.level", "ERROR")]
    with SparkContext("local[2]", name, conf=SparkConf().setAll(settings)) as context:
        job, started = load(name), time.perf_counter()
        partitioner, pairs = getattr(job, "partitioner", None), context.textFile(source).flatMap(job.mapper)
        if partitioner is None:
            lines = pairs.reduceByKey(job.combiner, 1).mapPartitions(lambda totals: lines_of(name, totals))
        else:
            routed = pairs.map(lambda pair: ((partitioner(*pair), pair[0]), pair[1]))
            totals = routed.reduceByKey(job.combiner, PARTS[name], lambda key: key[0])
            lines = totals.mapPartitions(lambda part: lines_of(name, ((key, total) for (_, key), total in part)))
        lines.saveAsTextFile(output)
        print(time.perf_counter() - started)


if __name__ == "__main__":
    {"loop": loop, "spark": spark}[sys.argv[1]](*sys.argv[2:])
