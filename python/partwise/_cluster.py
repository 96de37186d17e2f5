"""The program that a cluster's tasks run: this package and the job, in one zip file that Python can execute."""

import os
import pickle
import site
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from partwise._job import Call
    from partwise._running import Scratch

# A native module cannot be imported from a zip file, so a task unpacks it in its own folder.
_MAIN = """
import os, sys, zipfile
if sys.version_info < (3, 10):
    sys.exit("partwise needs Python 3.10 or later on the cluster's nodes; name one in PARTWISE_PYTHON")
folder = os.path.abspath("partwise-unpacked")
zipfile.ZipFile(sys.path[0]).extractall(folder)
sys.path[0] = folder
sys.path.append(os.path.join(folder, "modules"))
from partwise._cluster import run_task
sys.exit(run_task(folder))
"""

_FIRST_PYTHON = """
for python in "$1" "$2" python3; do
  if command -v "$python" >/dev/null; then shift 2; exec "$python" "$@"; fi
done
echo "partwise found no Python on this node; name one in PARTWISE_PYTHON" >&2; exit 127
"""


class Request(NamedTuple):
    """What a task needs to build the job that was asked for with keywords."""

    words: list[str]
    scratch: "Scratch"
    call: "Call | None"
    python: str


def python_version() -> str:
    return f"python{sys.version_info.major}.{sys.version_info.minor}"


def pack(folder: str, request: Request | None) -> tuple[str, list[str], list[str]]:
    """Without a request, the tasks run this process's command line."""
    path = os.path.join(folder, "program.zip")
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        archive.writestr("__main__.py", _MAIN)
        archive.writestr("request", pickle.dumps(request))
        has_functions = request is not None and request.call is not None
        for package in ["partwise", "cloudpickle"] if has_functions else ["partwise"]:
            for file in Path(__import__(package).__path__[0]).glob("*.*"):
                archive.write(file, f"{package}/{file.name}")
        for file, name in _own_modules() if has_functions else ():
            archive.write(file, f"modules/{name}")
    python = os.environ.get("PARTWISE_PYTHON", sys.executable)
    return path, ["sh", "-c", _FIRST_PYTHON, "sh", python, python_version()], [] if request else sys.argv[1:]


def _own_modules() -> Iterator[tuple[Path, str]]:
    """The modules that are imported but not installed, such as those beside the user's script."""
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    installed = tuple(os.path.join(folder, "") for folder in folders)
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__")
        is_own = isinstance(file, str) and file.endswith(".py") and not file.startswith(installed)
        if file and is_own and name.partition(".")[0] not in ("__main__", "partwise") and os.path.isfile(file):
            ending = "/__init__.py" if os.path.basename(file) == "__init__.py" else ".py"
            yield Path(file), name.replace(".", "/") + ending


def run_task(folder: str) -> int | str:
    """Returns only if the job cannot be built, since the engine ends a task's process itself."""
    from partwise import _command, _native

    request: Request | None = pickle.loads(Path(folder, "request").read_bytes())
    if request is None:
        return _command.main()
    if request.call and request.python != python_version():
        return f"the job's functions need {request.python}, not {python_version()}; name one in PARTWISE_PYTHON"
    run = _native.RunningJob(request.words, request.scratch, request.call, lambda: pack(folder, request))
    while (outcome := run.wait(60)) is None:
        pass
    return outcome
