"""The examples in the pages. A `pycon` block is a session, and a `python` block is the file that its first line names."""

import doctest
import re
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, parts, run


def unpack(page):
    """Writes the page's files, and returns its session."""
    text = (ROOT / page).read_text(encoding="utf-8")
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        Path(re.match(r"# (\w+\.py)\n", block)[1]).write_text(block, encoding="utf-8")
    return "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))


@pytest.fixture
def expected(samples):
    unpack("docs/python.md")
    run(sys.executable, "with_partwise.py", "samples/charges.csv", "partwise", check=True)
    return [text for _, text in sorted(parts("partwise").items())]


def test_the_session_is_true(samples, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    session = doctest.DocTestParser().get_doctest(unpack("docs/python.md"), {}, "python.md", None, 0)
    failed, tried = doctest.DocTestRunner().run(session)
    assert tried and not failed


def test_the_readmes_job_writes_the_commands_bytes(samples):
    unpack("README.md")
    run(sys.executable, "charging.py", "samples/charges.csv", "python", check=True)
    run("partwise", "run", "examples/jobs/charging.toml", "-o", "command", check=True)
    assert parts("python") == parts("command")


def test_mrjob_writes_the_same_lines(expected):
    options = ["--runner", "local", "--no-conf", "--output-dir", "out"]
    done = run(sys.executable, "with_mrjob.py", *options, "samples/charges.csv")
    assert done.returncode == 0, done.stderr
    assert sorted("".join(parts("out").values()).splitlines()) == sorted("".join(expected).splitlines())


@pytest.mark.skipif(not shutil.which("java"), reason="it needs a JVM")
def test_pyspark_writes_the_same_parts(expected, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    done = run(sys.executable, "with_pyspark.py", "samples/charges.csv", "out")
    assert done.returncode == 0, done.stderr
    assert [text for _, text in sorted(parts("out").items())] == expected
