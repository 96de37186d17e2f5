"""The `partwise` command."""

import signal
import sys

from partwise._native import command


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command(sys.argv)
