"""Every test runs in an empty folder, against the installed package."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture
def samples():
    shutil.copytree(ROOT / "samples", "samples")
    shutil.copytree(ROOT / "examples", "examples")
