from partwise._errors import Error, JobWarning
from partwise._job import Job
from partwise._keywords import group, map, run, sort, split
from partwise._result import Result

__all__ = ["Error", "Job", "JobWarning", "Result", "__version__", "group", "map", "run", "sort", "split"]

__version__: str
