"""A user's own loss, encoder and sampler."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import recon
from benchmarks.tiny import CONF
from recon.config.confs import DEFAULT_CONF, PACKAGED, find_conf
from recon.config.settings import settings_from
from recon.extensions import with_code

ROOT = Path(__file__).parents[1]
ENCODER = f"model.encoder.kind={ROOT}/examples/k_planes.py:KPlanes"


def _run_example(name, case, folder, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, str(case), str(folder), str(CONF)])
    return runpy.run_path(ROOT / "examples" / name, run_name="__main__")["run"]


def test_each_example_is_short():
    assert [len(path.read_text().splitlines()) < 40 for path in (ROOT / "examples").glob("*.py")] == [True] * 3


def test_a_new_loss_moves_the_surface_and_is_not_needed_to_open_the_run(
    tiny_case, trained, tmp_path, monkeypatch, capsys
):
    _run_example("new_loss.py", tiny_case, tmp_path, monkeypatch)
    assert any(float(line.split()[1]) > 0 for line in capsys.readouterr().out.splitlines()[:-1])
    own, usual = (recon.open_run(tiny_case, root).model.field.distance.weight for root in (tmp_path, trained))
    assert (own - usual).norm() > 1e-3 * usual.norm()
    with pytest.raises(recon.InputError, match=r"train\.losses is new_loss:orientation"):
        recon.reconstruct(tiny_case, tmp_path, settings={"train.end_iter": 31}, resume=True)


def test_a_new_encoder_learns_and_its_run_opens_only_when_it_is_named(tiny_case, tiny, tmp_path, monkeypatch):
    run = _run_example("k_planes.py", tiny_case, root := tmp_path / "run", monkeypatch)
    field, points = run.model.field, torch.rand(200, 3, generator=torch.Generator().manual_seed(0)) * 0.4 - 0.2
    differences = torch.stack([field.sdf(points + step) - field.sdf(points - step) for step in torch.eye(3) * 2e-4], 1)
    learned = (field(points).gradient - field.start(points)[1]).norm(dim=1).median()
    assert (field(points).gradient - differences / 4e-4).norm(dim=1).median() < learned / 5
    assert str(ROOT) not in (root / "recording" / "config.conf").read_text()

    (tmp_path / "k_planes.py").write_text("open('imported', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    refused = tiny(root, "--mode=validate_mesh")
    assert refused.status == 2 and "k_planes:KPlanes" in refused.err and not (tmp_path / "imported").exists()
    assert tiny(root, "--mode=validate_mesh", "--set", ENCODER).status == 0
    for given in (type(field.encoder), type(field.encoder)()):
        again = recon.open_run(tiny_case, root, settings={"model.encoder.kind": given})
        np.testing.assert_array_equal(again.distance(points), run.distance(points))


def test_the_manuals_sampler_serves_from_a_conf(tiny, trained, tiny_case, tmp_path):
    page = (ROOT / "docs/extending.md").read_text("utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    (conf := tmp_path / "my.conf").write_text(
        f'include "{CONF}"\nmodel.neus_renderer.sampler = "CONF_DIR/mine.py:band"'
    )
    assert tiny(root := tmp_path / "run", "--conf", conf).status == 0
    own, usual = (recon.open_run(tiny_case, folder).summary["psnr"] for folder in (root, trained))
    assert own != usual and own > usual - 3


def test_the_parts_in_one_file_share_its_globals_and_need_names_of_their_own(tmp_path):
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("def f(): ...\ndef g(): ...")

    def losses(*names):
        return with_code({"train.losses": [[str(tmp_path / name), 1] for name in names]})

    f, g = losses("a.py:f", "a.py:g")[1].code.values()
    assert f.__globals__ is g.__globals__
    with pytest.raises(recon.InputError, match="two losses named f"):
        settings_from(losses("a.py:f", "b.py:f")[0])


def test_a_file_in_the_current_folder_is_not_taken_for_the_default_conf(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / DEFAULT_CONF).write_text('model.encoder.kind = "theirs.py:f"')
    assert find_conf(DEFAULT_CONF).parent == PACKAGED


@pytest.mark.parametrize(
    "name", ["absent.py:f", "json:absent", "absent:f", "json:__name__", "C:\\my files\\absent.py:f"]
)
def test_code_that_cannot_be_imported_is_named(name):
    with pytest.raises(recon.InputError, match="cannot be imported"):
        with_code({"model.encoder.kind": name})
