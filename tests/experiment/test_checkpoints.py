"""Checkpoints of every format load, and nothing else does."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.tiny import CONF
from recon import reconstruct
from recon.capture.settings import CaptureSettings
from recon.config.settings import entries_of
from recon.errors import InputError
from recon.experiment.folder import Folder
from recon.loading.load import load_capture
from recon.model.checkpoint import FORMAT_VERSION, DamagedCheckpointError, load_checkpoint
from recon.model.migrations import recorded_choices
from recon.training.optimiser import Optimiser

STORED = Path(__file__).with_name("checkpoints")


@pytest.mark.parametrize("version", ["1_pet_neus", *range(1, FORMAT_VERSION + 1)])
def test_a_checkpoint_of_each_format_gives_its_surface_and_trains_on(tiny_case, tmp_path, version):
    checkpoint = load_checkpoint(path := STORED / f"format_{version}.pth")
    assert np.median(np.abs(checkpoint.model.world_distance(np.loadtxt(path.with_suffix(".txt"))))) < 0.01
    Folder(tmp_path).adopt()
    Folder(tmp_path).save(checkpoint)
    model = dict(entries_of(checkpoint.model.settings, "model."))
    run = reconstruct(tiny_case, tmp_path, conf=CONF, settings=model | {"train.end_iter": 22}, resume=True)
    assert run.summary["rays"] > checkpoint.training["rays"] > 0 and not (tmp_path / "earlier").exists()


def test_a_baseline_of_format_1_keeps_every_moment_and_its_own_losses():
    stored = torch.load(path := STORED / "format_1_pet_neus.pth")["training"]["moments"]
    checkpoint = load_checkpoint(path)
    optimiser = Optimiser(checkpoint.model.groups())
    optimiser.load_state_dict(checkpoint.training["moments"])
    moments = optimiser.state_dict()
    assert torch.equal(torch.cat([moments["decoder"], moments["colour"]], 1), stored["networks"])
    recorded = {"model.sdf_network.geometric_init": True, "train.patch_weight": 1.0}
    assert recorded_choices(recorded)["train.patch_weight"] == 0
    assert recorded_choices(recorded | {"model.start": "hull"})["train.patch_weight"] == 1


def test_a_baseline_of_0_1_0_keeps_its_frame(tiny_case, run_folder):
    stored = json.loads((path := run_folder / "placement.json").read_text())
    path.write_text(old := json.dumps({name: stored[name] for name in ("key", "placement", "renumbered")}))
    load_capture(tiny_case, CaptureSettings(find_object=False), run_folder, with_photos=False)
    assert path.read_text() == old


def test_a_run_of_0_1_0_goes_on_as_smoothly_as_it_began():
    then = {"train.smooth_weight": 0.0005, "train.patch_knee": 0.3, "train.adam_betas": [0.9, 0.99]}
    assert recorded_choices({"train.smooth_weight": 0.002}) == then
    assert recorded_choices({"train.smooth_weight": 0.002, "model.start": "stereo"})["train.smooth_weight"] == 0.002


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code(tmp_path):
    torch.save({"format_version": FORMAT_VERSION, "weights": Payload(tmp_path / "ran")}, tmp_path / "bad.pth")
    with pytest.raises(InputError, match="more than tensors"):
        load_checkpoint(tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()


def test_a_cases_cameras_run_no_code(tiny, tiny_case, tmp_path):
    case = shutil.copytree(tiny_case, tmp_path / "case")
    np.savez(case / "cameras_sphere.npz", world_mat_0=np.array([Payload(tmp_path / "ran")]))
    assert tiny(tmp_path / "run", "--case", case).status == 2 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("stored", "said"),
    [
        ({"sdf_network_fine": {}, "iter_step": 300_000}, "differs from NeuS's"),
        ({"format_version": FORMAT_VERSION + 1}, "Upgrade recon"),
        ({"format_version": FORMAT_VERSION}, "does not hold a model"),
    ],
)
def test_another_programs_checkpoint_is_explained(tmp_path, stored, said):
    torch.save(stored, tmp_path / "other.pth")
    with pytest.raises(InputError, match=said):
        load_checkpoint(tmp_path / "other.pth")


@settings(max_examples=60)
@given(st.integers(-6000, 6000) | st.integers(0, 1_000_000), st.integers(1, 255))
def test_a_changed_byte_is_noticed_or_harmless(trained, tmp_path_factory, at, change):
    whole, changed = Folder(trained).checkpoints()[0], tmp_path_factory.getbasetemp() / "changed.pth"
    content = bytearray(whole.read_bytes())
    content[at] ^= change
    changed.write_bytes(content)
    with suppress(DamagedCheckpointError):
        found = load_checkpoint(changed).model.state_dict()
        assert all(map(torch.equal, found.values(), load_checkpoint(whole).model.state_dict().values(), strict=True))
