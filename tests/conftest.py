import os
from dataclasses import dataclass

import pytest
from hypothesis import settings

from unrain.cli import main

os.environ["OMP_NUM_THREADS"] = "1"  # tiny networks gain nothing from more

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--update-golden", action="store_true", help="rewrite the outputs in tests/fixtures/golden"
    )


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def unrain(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty working folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run
