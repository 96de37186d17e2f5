"""The `partwise` command. It undoes what Python does to a process, and imports little, so that it starts quickly."""

import os
import signal
import sys

from partwise._native import command


def main() -> int:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    _fill_closed_streams()
    _restore_locale()
    return command(sys.argv, _pack)


def _fill_closed_streams() -> None:
    """A file that the job opens must not take the place of a closed stdout."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)


def _restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE, which would change what a Streaming job's programs do."""
    try:
        with open("/proc/self/environ", "rb") as file:
            first = file.read().split(b"\0")
    except OSError:
        return
    os.environ.pop("LC_CTYPE", None)
    for variable in first:
        if variable.startswith(b"LC_CTYPE="):
            os.environ["LC_CTYPE"] = os.fsdecode(variable.partition(b"=")[2])


def _pack() -> tuple[str, list[str], list[str]]:
    import atexit
    import tempfile

    from partwise._cluster import pack

    folder = tempfile.TemporaryDirectory(prefix="partwise-")
    atexit.register(folder.cleanup)
    return pack(folder.name, None)
