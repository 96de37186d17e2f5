"""The places from which the package is used: a script, the REPL, a notebook and a shell."""

import importlib.metadata
import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import partwise
import pytest
from helpers import ROOT, parts, run, script, wait_until, write
from jupyter_client.manager import start_new_kernel

unix = pytest.mark.skipif(os.name != "posix", reason="it needs signals")

UNGUARDED = """
import dataclasses, partwise

@dataclasses.dataclass
class Count:
    n: int

print("started")
job = partwise.Job(lambda line: [(line, Count(STEP))], combiner=lambda a, b: Count(a.n + b.n))
STEP = 2
print(job.try_on("a\\na\\n"))
"""
SAID = "started\n{'part-r-00000': 'a\\tCount(n=4)\\n'}\n"


def test_a_script_needs_no_guard():
    assert run(*script(UNGUARDED)).stdout == SAID


def test_the_repl_works():
    assert run(sys.executable, "-i", input=UNGUARDED).stdout == SAID


def test_a_module_that_starts_a_job_on_import_does_not_start_them_without_end():
    write("eager.py", ["import partwise", "def mapper(line): return []", "partwise.Job(mapper).try_on('x')"])
    assert 'if __name__ == "__main__"' in run(sys.executable, "-c", "import eager").stderr


def test_a_job_is_a_program():
    program = script("import partwise\ndef mapper(line):\n    yield line, 1 // int(line)\npartwise.Job(mapper).main()")
    shown = run(*program, "--help")
    assert shown.returncode == 0 and "script.py [OPTIONS] <INPUT>... <OUTPUT>" in shown.stdout
    assert "--max-bad" in shown.stdout and "--delimiter" not in shown.stdout
    assert run(*program, "--nonsense").returncode == 2
    failed = run(*program, write("in.txt", "10"), "out")
    assert failed.returncode == 1
    assert "1 // int(line)" in failed.stderr and "in.txt, line 2" in failed.stderr and "--max-bad" in failed.stderr
    quiet = run(*program, "-", "out", "-q", input="1\n")
    assert (quiet.returncode, quiet.stderr, parts("out")) == (0, "", {"part-m-00000": "1\t1\n"})


@unix
def test_a_terminal_shows_progress():
    import pty

    ours, theirs = pty.openpty()
    write("in.txt", "a")
    text = "import partwise, time; partwise.Job(lambda _: time.sleep(1)).run('in.txt')"
    subprocess.run(script(text), stderr=theirs, check=True)
    assert b"\rreading" in os.read(ours, 4096)


@pytest.fixture
def kernel():
    manager, client = start_new_kernel(cwd=os.getcwd())
    yield manager, client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_notebook_shows_tables_progress_and_errors_and_can_be_interrupted(kernel):
    manager, client = kernel

    def outputs(request):
        while True:
            message = client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message["msg_type"], message["content"]

    def cell(code):
        return dict(outputs(client.execute(code)))

    write("in.txt", ["a", "b", "a"])
    cell("import partwise, time\ndef mapper(line):\n    time.sleep(PAUSE)\n    yield line, 1 // len(line)")
    cell("job = partwise.Job(mapper, combiner=lambda a, b: a + b)")
    shown = cell("PAUSE = 0.4; job.run('in.txt')")
    assert "<td>a\\t2</td>" in shown["execute_result"]["data"]["text/html"]
    assert "<progress" in shown["display_data"]["data"]["text/html"]
    assert shown["update_display_data"]["data"]["text/html"] == ""
    shown = cell("partwise.group('in.txt', by='$0 as k', agg='count(*) as n')")
    assert "<th>k</th><th>n</th>" in shown["execute_result"]["data"]["text/html"]

    error = cell("PAUSE = 0; job.try_on('\\n')")["error"]
    assert error["ename"] == "Error" and "PAUSE" in "".join(error["traceback"]).partition("direct cause")[0]

    seen = {}
    for kind, content in outputs(client.execute("PAUSE = 1000; job.run('in.txt', output='out')", stop_on_error=False)):
        seen[kind] = content
        if kind == "display_data":
            manager.interrupt_kernel()
    assert seen["error"]["ename"] == "KeyboardInterrupt"
    assert os.listdir() == ["in.txt"]


def test_the_command_has_its_statuses_and_pipes():
    assert run("partwise", "--version").stdout == f"partwise {partwise.__version__}\n"
    assert run("partwise", "group", "--agg", "sum(v) as v", input="v\n1\n2\n").stdout == "v\n3\n"
    assert run("partwise", "group", "--agg", "sum(v)", input="v\nx\n").returncode == 1
    assert run("partwise", "group", "--nonsense").returncode == 2


@unix
def test_a_closed_pipe_ends_the_command_quietly():
    write("in.csv", ["k", *range(200_000)])
    done = run("bash", "-c", "set -o pipefail; partwise map in.csv | head -1")
    assert (done.returncode, done.stdout, done.stderr) == (0, "k\n", "")


@unix
@pytest.mark.parametrize("sent", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_the_command_cleanly(sent):
    command = ["partwise", "group", "--agg", "count(*)", "--no-header", "--parts", "1", "-o", "out"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"1\n" * 1_000_000)
        process.stdin.flush()
        wait_until(os.listdir)
        process.send_signal(getattr(signal, sent))
        assert (process.wait(60), process.stderr.read(), os.listdir()) == (130, b"error: interrupted\n", [])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_commands_programs_keep_the_users_locale():
    Path("locale.sh").write_text('echo "${LC_CTYPE-unset}"')
    words = [
        "-input",
        write("in.txt", "a"),
        "-output",
        "out",
        "-mapper",
        f"sh {Path.cwd()}/locale.sh",
        "-numReduceTasks",
        "0",
    ]
    run("partwise", "streaming", *words, env={"PATH": os.environ["PATH"]}, check=True)
    assert set(parts("out").values()) == {"unset\t\n"}


def test_the_stubs_match_the_package():
    # These have nothing public and no stub. stubtest would misread their caches and their local class.
    allowed = write("allowed", [r"partwise\._(options|pickling|worker)\..*"])
    options = ["--allowlist", allowed, "--mypy-config-file", ROOT / "pyproject.toml"]
    done = run(sys.executable, "-m", "mypy.stubtest", "partwise", *options)
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has such tags")
def test_the_wheel_is_manylinux_and_holds_one_engine():
    origin = importlib.metadata.distribution("partwise").read_text("direct_url.json") or '{"url": ""}'
    wheel = url2pathname(urlparse(json.loads(origin)["url"]).path)
    if not wheel.endswith(".whl"):
        pytest.skip("it was not installed from a wheel's file")
    tag = re.search(r"-cp310-abi3-(manylinux_\w+)", wheel)[1]
    assert f'platform tag: "{tag}"' in " ".join(run("auditwheel", "show", wheel, check=True).stdout.split())
    with zipfile.ZipFile(wheel) as files:
        assert [file.filename for file in files.infolist() if file.file_size > 1 << 20] == ["partwise/_native.abi3.so"]
