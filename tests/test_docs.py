"""The docs' examples run, and the list of settings is whole."""

import re
import shutil
from pathlib import Path

import pytest
import trimesh

from benchmarks.tiny import CONF
from docs.write_settings import PAGE, page, sections
from recon.config.confs import read_conf
from recon.config.settings import Settings, entries_of

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_examples_run(tiny_case, tmp_path, monkeypatch, capsys):
    shutil.copytree(tiny_case, tmp_path / "data" / "vase")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("recon.api.read_conf", lambda _: read_conf(CONF))
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text("utf-8"), re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert printed.startswith("12 (12, ") and "\n30 " in printed and "Did you mean mesh.resolution?" in printed
    assert trimesh.load_mesh("vase.stl").extents[2] == pytest.approx(80)


def test_the_settings_page_lists_every_key_with_its_own_comment():
    assert PAGE.read_text("utf-8") == page(), "run python -m docs.write_settings"
    meanings = {f"{section}.{key}": text for section, rows in sections(Settings()) for key, _, text in rows}
    assert set(meanings) == set(dict(entries_of(Settings()))) and all(meanings.values())
    assert meanings["dataset.data_dir"].startswith("where the case is") and "`colmap`" in meanings["dataset.format"]
