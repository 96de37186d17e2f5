"""The processes that run a job's functions: their errors, their deaths, their memory and their ends."""

import operator
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from pathlib import Path

import partwise
import pytest
from helpers import is_running, parts, run, script, wait_until, write
from partwise import Job

unix = pytest.mark.skipif(os.name != "posix", reason="it needs signals")


def test_an_error_names_the_first_bad_row_and_keeps_its_cause():
    class Unreadable(Exception):
        pass

    def mapper(line):
        try:
            yield "k", int(line)
        except ValueError as cause:
            raise Unreadable(line) from cause

    write("in.txt", ["x" if line in (20_000, 21_000, 39_000) else line for line in range(1, 40_000)])
    with pytest.raises(partwise.Error, match="in.txt, line 20000: the mapper raised Unreadable: x") as raised:
        Job(mapper, combiner=operator.add).run("in.txt", output="out", threads=3)
    error = raised.value
    assert (error.file, error.line, type(error.__cause__)) == ("in.txt", 20_000, Unreadable)
    assert type(error.__cause__.__cause__) is ValueError
    assert "raise Unreadable(line) from cause" in "".join(traceback.format_exception(error))
    assert os.listdir() == ["in.txt"]


@pytest.mark.parametrize(
    ("role", "line"), [("partitioner", 1), ("sort_values_by", 1), ("combiner", 2), ("reducer", None)]
)
def test_every_function_may_fail(role, line):
    with pytest.raises(partwise.Error, match=f"{role} raised ZeroDivisionError") as raised:
        Job(lambda _: [("k", 1)], **{role: lambda *_: 1 // 0}).try_on("a\nb\n")
    assert (raised.value.line, type(raised.value.__cause__)) == (line, ZeroDivisionError)


def test_an_exception_that_cannot_be_pickled_keeps_its_text():
    def mapper(_):
        raise OSError("no way", threading.Lock())

    with pytest.raises(partwise.Error) as raised:
        Job(mapper).try_on("x")
    assert "no way" in str(raised.value.__cause__)


def test_functions_that_cannot_be_sent_are_refused():
    lock = threading.Lock()
    with pytest.raises(partwise.Error, match="cannot be sent to its workers"):
        Job(lambda _: [lock]).try_on("x")


def test_an_exit_is_no_bad_row():
    with pytest.raises(partwise.Error, match="line 1: the mapper raised SystemExit: 0"):
        Job(lambda _: sys.exit(0)).run(write("in.txt", "a"), output="out", max_bad=5)


@unix
@pytest.mark.parametrize("role", ["mapper", "reducer"])
@pytest.mark.parametrize(
    ("die", "status"), [(lambda: os._exit(0), "status: 0"), (lambda: signal.raise_signal(9), "SIGKILL")]
)
def test_a_worker_that_dies_fails_the_job_though_another_is_busy(role, die, status):
    def work(key, *_):
        if key == "000":
            return []
        # What it has started holds none of its pipes.
        if os.fork() == 0 or key == "001" and role == "mapper":
            time.sleep(1000)
        die()

    Job(lambda line: [line]).run(write("in.txt", (f"{n:03}{' ' * 100}" for n in range(5))), output="out")
    before = parts("out")
    job = Job(lambda line: work(line[:3])) if role == "mapper" else Job(lambda line: [(line[:3], 1)], work)
    with pytest.raises(partwise.Error, match=f"a worker process died .*{status}"):
        job.run("in.txt", output="out", overwrite=True, threads=3)
    assert parts("out") == before


def test_a_worker_may_print_and_read(monkeypatch, capfd):
    def mapper(line):
        print("said" * 50_000)
        os.write(1, b"\0\xff".hex().encode())
        subprocess.run([sys.executable, "-c", "import sys; print(sys.stdin.read())"], check=True)
        yield line, sys.stdin.read()

    Path("sitecustomize.py").write_text("print('starting', end='', flush=True)")
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    assert Job(mapper).try_on("a\nb\n") == {"part-m-00000": "a\t\nb\t\n"}
    said = capfd.readouterr()
    assert (said.out, said.err.count("said")) == ("", 100_000)


def test_a_workers_warnings_reach_the_caller():
    with pytest.warns(partwise.JobWarning, match="UserWarning: odd a"):
        Job(lambda line: warnings.warn(f"odd {line}", stacklevel=1)).try_on("a")


def test_workers_hash_alike():
    job = Job(lambda _: [(hash("text"), 1)], combiner=operator.add)
    assert len(job.run(write("in.txt", range(20_000)), threads=3).rows()) == 1
    assert job.try_on("x") == job.try_on("x")


@pytest.mark.parametrize("role", ["mapper", "reducer"])
def test_a_few_slow_rows_or_groups_still_use_every_worker(role):
    def work(*_):
        time.sleep(0.06)
        yield str(os.getpid())

    job = Job(work) if role == "mapper" else Job(lambda line: [(line, 1)], work)
    rows = job.run(write("in.txt", (f"row {number:20}" for number in range(24))), threads=3).rows()
    assert (len(rows), len(set(rows))) == (24, 3)


def test_workers_exit_as_python_does():
    def mapper(line, files=[]):  # noqa: B006
        import atexit

        files.append(open("log", "w"))  # noqa: SIM115
        atexit.register(files[0].close)
        files[0].write(line)

    Job(mapper).try_on("unflushed")
    assert Path("log").read_text() == "unflushed"


STUCK = """
    import os, partwise, re
    def mapper(line):
        open(f"{os.getpid()}.worker", "w").close()
        re.match("(a*)*b", "a" * 100)  # It never ends, and never lets another thread of Python's run.
    job = partwise.Job(mapper)
"""


@unix
@pytest.mark.parametrize(
    ("call", "sent", "status", "said"),
    [
        ("job.run('in.txt', output='out', overwrite=True, threads=2)", "SIGINT", -2, "KeyboardInterrupt"),
        ("job.main(['in.txt', 'out', '--overwrite', '--threads=2'])", "SIGINT", 130, "error: interrupted"),
        ("job.main(['in.txt', 'out', '--overwrite', '--threads=2'])", "SIGTERM", 130, "error: interrupted"),
        ("job.run('in.txt', output='out', overwrite=True, threads=2)", "SIGKILL", -9, ""),
    ],
)
def test_a_signal_ends_every_worker_and_leaves_the_old_output(call, sent, status, said):
    Job(lambda line: [line]).run(write("in.txt", range(1000)), output="out")
    before = parts("out")
    with subprocess.Popen(script(f"{STUCK}    {call}"), stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(list(Path().glob("*.worker"))) == 2)
        process.send_signal(getattr(signal, sent))
        assert process.wait(60) == status
        wait_until(lambda: not any(is_running(file.stem) for file in Path().glob("*.worker")))
        assert said in process.stderr.read()
    assert parts("out") == before
    assert sent == "SIGKILL" or not list(Path().glob(".*"))


@unix
def test_ctrl_c_stops_a_command_and_the_next_one_runs():
    os.mkfifo("pipe")
    text = """
        import partwise
        try:
            partwise.group("pipe", agg="count(*)", no_header=True, output="out.csv")
        except KeyboardInterrupt:
            print(partwise.group("script.py", agg="count($0) > 0").rows())
    """
    with subprocess.Popen(script(text), stdout=subprocess.PIPE, text=True) as process, open("pipe", "w"):
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "[(True,)]\n"
    assert sorted(os.listdir()) == ["pipe", "script.py"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_more_keys_than_fit_stay_near_the_memory():
    write("in.txt", range(1500))
    text = """
        import atexit, os, partwise, re
        def note_peak():
            with open("peaks", "a") as peaks, open("/proc/self/status") as status:
                peak, code = map(int, re.findall(r"(?:VmHWM|RssFile):\\s+(\\d+)", status.read()))
                print(peak - code, file=peaks)
        def mapper(line, seen=[]):
            seen[:] = seen or [atexit.register(note_peak)]
            return ((f"a rather long key, number {line}-{n}", (n + 1000, 1000)) for n in range(1000))
        job = partwise.Job(mapper, lambda key, totals: None, lambda a, b: a)
        job.run("in.txt", output="out", memory="96M", threads=2)
        note_peak()
    """
    run(*script(text), check=True)
    peaks = [int(kib) >> 10 for kib in Path("peaks").read_text().split()]
    # Held in a dict, these pairs take over 300 MiB. The peaks leave out the code, which the processes share.
    assert len(peaks) == 3 and sum(peaks) < 96 * 1.25, peaks
