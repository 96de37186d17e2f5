import subprocess
import sys
import textwrap
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def write(name, lines):
    Path(name).write_bytes("".join(f"{line}\n" for line in lines).encode())
    return name


def parts(folder):
    """Each part's text by its path."""
    files = (path for path in Path(folder).rglob("[!._]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes().decode() for path in files}


def run(*command, check=False, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=200, check=check, **options)


def script(text):
    """The command that runs `text` as a script."""
    Path("script.py").write_text(textwrap.dedent(text))
    return sys.executable, "script.py"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(process):
    state = run("ps", "-o", "stat=", "-p", str(process)).stdout.strip()
    return bool(state) and not state.startswith("Z")
