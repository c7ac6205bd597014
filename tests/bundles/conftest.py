import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def saved_by_two_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks") / "run"
    script = Path(__file__).with_name("save_from_two_ranks.py")
    ranks = [subprocess.Popen([sys.executable, script, rank, folder]) for rank in "01"]
    assert [rank.wait(120) for rank in ranks] == [0, 0]
    return folder
