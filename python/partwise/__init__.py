"""MapReduce with custom partitioners: Hadoop's model and output, on every core or on a cluster.

`group`, `map`, `split`, `sort` and `run` are the commands of the same names, with a keyword for each option:

    partwise.group("sessions.csv", by="pile", agg="sum(kwh) as kwh").rows()

A `Job` has Python functions for its mapper, partitioner, combiner and reducer:

    count = partwise.Job(mapper=lambda line: [(word, 1) for word in line.split()], combiner=lambda a, b: a + b)
    count.run("books", output="counts")
"""

from partwise._native import VERSION as __version__

__all__ = ["Error", "Job", "JobWarning", "Result", "__version__", "group", "map", "run", "sort", "split"]

_MODULES = {"Error": "_errors", "JobWarning": "_errors", "Job": "_job", "Result": "_result"}


def __getattr__(name: str) -> object:
    """Imports each name when it is first used, so that the command and the workers start without any."""
    if name not in __all__:
        raise AttributeError(f"module 'partwise' has no attribute {name!r}")
    module = __import__(f"partwise.{_MODULES.get(name, '_keywords')}", fromlist=[name])
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return __all__
