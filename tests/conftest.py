import gc
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from rlx.cli.main import main

from helpers import train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
gc.set_threshold(50_000)  # Searching torch's modules for garbage is slow.


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # For the processes that tests start.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """A small CartPole data set, played by no expert."""
    folder = tmp_path_factory.mktemp("recording")
    run = train(f"run_dir={folder}/run").path
    assert main(["record", str(run), "episodes=12", "epsilon=0.5", "--out", f"{folder}/set"]) == 0
    return folder / "set"


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its exit status and all that it printed."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run
