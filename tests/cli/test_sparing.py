"""Work that a command can do without."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from recon.capture import develop


def test_a_print_and_a_film_decode_no_photo(tiny, run_folder, monkeypatch):
    monkeypatch.setattr(develop.Frame, "develop", lambda *_: pytest.fail("a photo was decoded"))
    assert tiny(run_folder, "--mode", "export", "--output", "a.stl", "--height_mm", 30).status == 0
    assert tiny(run_folder, "--mode", "interpolate_0_1", "--image_resolution", 8).status == 0


@pytest.mark.parametrize(("given", "spins"), [({}, "1000"), ({"OMP_WAIT_POLICY": "active"}, "None")])
def test_idle_threads_sleep_unless_the_user_says_otherwise(given, spins):
    clean = {name: value for name, value in os.environ.items() if name not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    command = [sys.executable, "-c", "import os, recon; print(os.environ.get('GOMP_SPINCOUNT'))"]
    assert (
        subprocess.check_output(command, env=clean | given, cwd=Path(__file__).parents[2], text=True).strip() == spins
    )
