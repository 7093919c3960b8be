"""The Python API, beyond the examples in its page."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import recon
from benchmarks.tiny import CONF


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"device": "cuda:1"}, "Choose from auto"),
        ({"gpu": 99}, "CUDA devices"),
        ({"threads": -1}, "threads is -1"),
        ({"time_budget": math.nan}, "time_budget is nan"),
    ],
)
def test_bad_keywords_are_refused(tiny_case, tmp_path, keywords, said):
    with pytest.raises(recon.InputError, match=said):
        recon.reconstruct(tiny_case, tmp_path / "run", conf=CONF, **keywords)
    assert not (tmp_path / "run").exists()


def test_a_folder_without_a_run_cannot_be_opened(tiny_case, tmp_path):
    with pytest.raises(recon.InputError, match="holds no run"):
        recon.open_run(tiny_case, tmp_path)


def test_a_conf_with_the_commands_flags_serves_too(tiny_case, run_folder, tmp_path):
    (conf := tmp_path / "mine.conf").write_text("case = vase, mode = train, threads = 1")
    assert recon.reconstruct(tiny_case, run_folder, conf=conf, resume=True).summary["steps"] == 30


def test_settings_may_be_paths_and_numpy_values(tiny_case, run_folder):
    assert recon.load_capture(tiny_case, up=np.array([0, 0, 1]), video_frames=np.int64(9)).up[2] == pytest.approx(1)
    pytest.importorskip("open3d")
    scores = recon.open_run(tiny_case, run_folder).evaluate(reference=run_folder / "mesh.ply", samples=1000)
    assert scores["chamfer"] < 1e-3


def test_every_public_name_is_listed_and_can_be_imported():
    assert "reconstruct" in dir(recon) and all(getattr(recon, name) for name in dir(recon))


def test_without_a_place_to_cache_kernels_a_private_one_lasts_for_the_process(monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    code = "import os; os.access = lambda *_: False; import recon, numba; print(numba.config.CACHE_DIR)"
    cache = Path(
        subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1], text=True).strip()
    )
    assert cache.name.startswith("recon-") and not cache.exists()
