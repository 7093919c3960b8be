"""The job on a pretended GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from recon.capture.priors import Priors
from recon.config.confs import find_conf, read_conf
from recon.config.settings import settings_from
from recon.devices.choice import probes
from recon.errors import InputError
from recon.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from recon.model.meshing import MeshSettings, mesh_of
from recon.model.pictures import compare
from recon.stereo.photos import prepare_photos
from recon.stereo.prior_fit import traced
from recon.training.begin import begin
from recon.training.objective import Objective
from recon.training.pixels import Batch
from recon.training.trainer import Trainer
from tests.gpu import pretend
from tests.gpu.pretend import DEVICE

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def saved(small_block, small, tmp_path_factory):
    """A few steps on the CPU, so that every part has weights."""
    photos = prepare_photos(small_block, CPU)
    trainer = Trainer(Objective(begin(small_block, photos, small.model, small.train), photos, small.train))
    for _ in range(6):
        trainer.advance(0.1)
    save_checkpoint(Checkpoint(trainer.model, trainer.state_dict()), path := tmp_path_factory.mktemp("run") / "a.pth")
    return path


def _resumed(path, capture, settings, device):
    checkpoint = load_checkpoint(path, device)
    trainer = Trainer(Objective(checkpoint.model, prepare_photos(capture, device), settings))
    trainer.load_state_dict(checkpoint.training)
    return trainer


def _masked(capture, masks):
    return capture if masks else replace(capture, masks=None)


def test_the_stand_in_notices_what_cuda_would(gpu):
    values = torch.arange(4.0, device=DEVICE)
    with pytest.raises(RuntimeError, match="two devices"):
        values + torch.ones(4)
    assert not gpu.waits
    for waiting in (values.nonzero, lambda: values[values > 1], lambda: float(values[0]), lambda: values[[0, 1]]):
        gpu.waits.clear()
        waiting()
        assert gpu.waits
    assert (values + values.new_tensor([1, 1, 1, 1])).cpu().tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("masks", [True, False])
def test_the_whole_job_stays_on_the_device_and_starts_as_the_cpu_does(masks, small_block, small, gpu):
    capture, starts = _masked(small_block, masks), []
    for device in (CPU, DEVICE):
        photos = prepare_photos(capture, device)
        model = begin(capture, photos, small.model, small.train)
        starts.append(model.field.start.grid.cpu())
    torch.testing.assert_close(*starts, atol=1e-3, rtol=0)
    assert Trainer(Objective(model, photos, small.train)).advance(0)["Loss/loss"].isfinite()
    assert mesh_of(model, MeshSettings(24)).is_watertight
    assert compare(model, capture, 0, 2).render.any()


def test_shaping_stays_on_the_device_and_the_steps_after_it_never_wait(small_block, small, gpu, monkeypatch):
    monkeypatch.setattr("recon.training.begin._FEWEST_STEPS", 1)
    settings, photos = replace(small.train, shaping_steps=2), prepare_photos(small_block, DEVICE)
    model = begin(small_block, photos, replace(small.model, start="hull"), settings)
    trainer = Trainer(Objective(model, photos, settings))
    trainer.advance(0)
    gpu.waits.clear()
    loss = trainer.advance(0.1)["Loss/loss"]
    assert model.frame.is_shaped and not gpu.waits and loss.isfinite()


def test_priors_stay_on_the_device_and_their_losses_never_wait(saved, small_block, small, gpu):
    cameras, start = small_block.cameras, load_checkpoint(saved).model.field.start
    maps = [traced(start, cameras, view, mask > 127) for view, mask in enumerate(small_block.masks)]
    priors = Priors(1, cameras.intrinsics, *map(np.stack, zip(*maps, strict=True)), np.zeros(len(cameras), int))
    settings = replace(small.train, batch_size=16, patch_weight=0)
    trainer = _resumed(saved, replace(small_block, priors=priors), settings, DEVICE)
    trainer.advance(0)
    gpu.waits.clear()
    statistics = trainer.advance(0.1)
    assert not gpu.waits and statistics["Loss/depth_loss"] > 0 and statistics["Loss/normal_loss"] > 0


def test_a_baseline_stays_on_the_device(small_block, gpu):
    sizes = {"train.batch_size": 16, "model.encoder.resolutions": [16] * 4, "model.encoder.features": 4}
    settings, photos = settings_from(read_conf(find_conf("pet_neus")) | sizes), prepare_photos(small_block, DEVICE)
    trainer = Trainer(Objective(begin(small_block, photos, settings.model, settings.train), photos, settings.train))
    assert trainer.advance(0)["Loss/loss"].isfinite() and trainer.batch_size == 16


@pytest.mark.parametrize("masks", [True, False])
def test_a_step_waits_only_when_the_occupancy_grid_moves(masks, saved, small_block, small, gpu):
    trainer, waiting = _resumed(saved, _masked(small_block, masks), small.train, DEVICE), {}
    trainer.advance(0.1)
    trainer.step = 69
    for step in range(69, 74):
        gpu.waits.clear()
        trainer.advance(step / 100)
        waiting |= {step: set(gpu.waits)} if gpu.waits else {}
    assert waiting == {72: {"nonzero in occupancy.py"}}


@pytest.mark.parametrize("sections", [1, 3])
def test_padded_rays_give_the_losses_and_gradients_of_packed_ones(sections, saved, small_block, small, gpu):
    # With every neighbour, the first of the patch loss's draws changes nothing. The others are fixed.
    settings, results = replace(small.train, patch_views=12), []
    batch = _resumed(saved, small_block, settings, CPU).pool.draw(256, torch.Generator().manual_seed(0))
    for device in (CPU, DEVICE):
        trainer = _resumed(saved, small_block, settings, device)
        model, objective = trainer.model, trainer.objective
        model.settings = replace(
            model.settings, neus_renderer=replace(model.settings.neus_renderer, n_samples=sections)
        )
        model.occupancy.refresh(model.field.sdf)
        model.occupancy.picks = model.occupancy.nodes
        model.occupancy.refresh = lambda *_: None
        objective.patch_loss._draw = lambda *shape, device=device: torch.full(shape, 0.5, device=device)
        trainer.generator.manual_seed(0)
        objective.prepare(0, 0.5)
        losses, statistics, hits = objective.evaluate(Batch(*(x if x is None else x.to(device) for x in batch)))
        sum(losses.values()).backward()
        gradients = {name: weights.grad for name, weights in model.named_parameters() if weights.grad is not None}
        results.append({name: x.detach().cpu() for name, x in (losses | statistics | gradients).items()})
        assert 20 < int(hits) < 236
    for name, packed in results[0].items():
        assert (results[1][name] - packed).norm() <= 1e-3 * packed.norm() + 1e-9, name


def test_replayed_steps_equal_plain_ones(saved, small_block, small, gpu, monkeypatch):
    replays, replay, results = [], pretend._Graph.replay, []
    monkeypatch.setattr(pretend._Graph, "replay", lambda graph: replays.append(replay(graph)))
    for _ in ("plainly", "by graphs"):
        trainer = _resumed(saved, small_block, small.train, DEVICE)
        trainer.step, trainer.objective.patch_loss.photos = (
            62,
            replace(trainer.objective.patch_loss.photos, stereo_level=1),
        )
        losses = [float(trainer.advance(step / 60)["Loss/loss"]) for step in range(14)]
        results.append((losses, trainer.rays, {name: x.cpu() for name, x in trainer.model.state_dict().items()}))
        monkeypatch.setenv("RECON_GPU", "graphs")
    assert len(replays) == 10
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_a_checkpoint_goes_to_the_device_and_back(saved, small_block, small, gpu, tmp_path):
    there = _resumed(saved, small_block, small.train, DEVICE)
    assert there.batch_size == 4 * small.train.batch_size
    there.advance(0.2)
    save_checkpoint(Checkpoint(there.model, there.state_dict()), tmp_path / "b.pth")
    back = _resumed(tmp_path / "b.pth", small_block, small.train, CPU)
    assert (back.step, back.rays, back.batch_size) == (7, there.rays, small.train.batch_size)
    torch.testing.assert_close(back.optimiser.state_dict(), there.optimiser.state_dict())
    np.testing.assert_allclose(*(compare(own.model, small_block, 0, 2).render for own in (back, there)), atol=1)
    assert back.advance(0.3)["Loss/loss"].isfinite()


def test_without_kernels_the_twins_compute_on_the_device(gpu, monkeypatch):
    monkeypatch.setenv("RECON_GPU", "twins")
    assert [name for name, probe in probes().items() if not probe.agrees(DEVICE)] == []


def test_a_step_that_runs_out_of_memory_names_the_setting(saved, small_block, small, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError

    trainer = _resumed(saved, small_block, small.train, CPU)
    monkeypatch.setattr(trainer.pool, "draw", exhaust)
    with pytest.raises(InputError, match=r"Lower train\.batch_size"):
        trainer.advance(0.2)
