"""Shows how far a long job has come: as a bar in a notebook, as a line on a terminal, and otherwise not at all."""

import sys
import time
from typing import Any

_FIRST_SECONDS = 0.5
_STEP_SECONDS = 0.2
_WIDTH = 30


class Progress:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due = self._started + _FIRST_SECONDS
        self._display: Any = None
        self._line = ""

    def show(self, stage: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if now < self._due or not stage:
            return
        self._due = now + _STEP_SECONDS
        share = min(done / total, 1) if total else None
        figures = f"{'' if share is None else f'{share:4.0%} '}{now - self._started:.0f} s"
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            value = "" if share is None else f' value="{share:.3f}"'
            self._update(f"{stage} {figures}", f"{stage} <progress{value}></progress> {figures}")
        elif sys.stderr and sys.stderr.isatty():
            bar = "" if share is None else f"[{'#' * round(_WIDTH * share):{_WIDTH}}] "
            self._draw(f"{stage:10} {bar}{figures}")

    def note(self, text: str) -> None:
        self._draw("")
        if sys.stderr:
            print(f"note: {text}", file=sys.stderr)

    def close(self) -> None:
        self._draw("")
        if self._display:
            self._update("", "")

    def _update(self, text: str, html: str) -> None:
        bundle = {"text/plain": text, "text/html": html}
        if self._display:
            self._display.update(bundle, raw=True)
        else:
            self._display = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)

    def _draw(self, line: str) -> None:
        if line or self._line:
            print(f"\r{line:{len(self._line)}}\r", end="", file=sys.stderr, flush=True)
        self._line = line
