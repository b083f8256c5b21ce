import subprocess
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture
def run():
    def output_of(*command, status=0):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", check=False)
        assert done.returncode == status, done.stderr or done.stdout
        return done.stdout

    return output_of


@pytest.fixture
def tensorctl(run, root):
    return lambda *arguments, status=0: run(root / "build/release/bin/tensorctl", *arguments, status=status)
