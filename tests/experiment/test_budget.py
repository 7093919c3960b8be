"""Time budgets, on a clock that moves only when a step is taken or a mesh is made."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from recon import load_capture
from recon.config.confs import find_conf, read_conf
from recon.config.settings import Settings, settings_from
from recon.experiment import budget
from recon.experiment.clock import Clock
from recon.experiment.folder import Folder
from recon.experiment.loop import schedule_for
from recon.model.meshing import MeshSettings
from recon.training.settings import TrainSettings
from recon.training.trainer import Trainer


@pytest.fixture
def now(monkeypatch):
    """A step takes one second, and a face two microseconds."""
    now, advance, mesh_of = SimpleNamespace(seconds=time.monotonic()), Trainer.advance, budget.mesh_of

    def timed_step(*arguments):
        now.seconds += 1
        return advance(*arguments)

    def timed_mesh(*arguments):
        mesh = mesh_of(*arguments)
        now.seconds += 2e-6 * len(mesh.faces)
        return mesh

    monkeypatch.setattr(Trainer, "advance", timed_step)
    monkeypatch.setattr(budget, "mesh_of", timed_mesh)
    for module in (
        "cli.main",
        "cli.cases",
        "experiment.clock",
        "experiment.budget",
        "experiment.loop",
        "training.schedule",
    ):
        monkeypatch.setattr(f"recon.{module}.time", SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def test_the_schedule_stretches_to_the_budget(tiny, now, tmp_path):
    assert tiny(root := tmp_path / "run", "--time_budget", 25, "--set", "train.end_iter=null").status == 0
    assert 22 <= Folder(root).finished()["steps"] <= 25


def test_a_run_that_the_budget_cut_short_says_so_and_can_be_trained_on(tiny, now, tmp_path, monkeypatch):
    monkeypatch.setattr("recon.experiment.loop.planned_steps", lambda *_: 6)
    monkeypatch.setattr(budget, "_MARGIN", 1e9)  # the finish needs all the time
    root, flags = tmp_path / "run", ("--set", "train.end_iter=null")
    assert "The time budget left 0 training steps" in tiny(root, *flags, "--time_budget", 1).out
    outcome = tiny(root, *flags, "--is_continue")
    assert outcome.status == 0 and "time budget" not in outcome.out and Folder(root).finished()["steps"] == 6


def test_many_cases_share_the_budget(tiny, tiny_case, now, tmp_path):
    assert tiny(tmp_path, "--case", tiny_case, "absent", "--time_budget", 30).status == 2
    assert 12 <= Folder(tmp_path / tiny_case.name).finished()["steps"] <= 15


def test_a_short_budget_coarsens_the_mesh_unless_its_resolution_is_given(trained, tiny_case, now):
    model, cameras = Folder(trained).load().model, load_capture(tiny_case).cameras
    model.rig.footprint /= 10

    def resolution(seconds, settings):
        return budget.plan_finish(Clock(seconds, now.seconds), model, cameras, Settings(mesh=settings)).mesh.resolution

    assert resolution(10, MeshSettings()) < resolution(600, MeshSettings()) == MeshSettings().resolution_for(model)
    assert resolution(10, MeshSettings(700)) == 700


def test_a_budget_shrinks_slow_validation_images(trained, tiny_case, now, monkeypatch):
    model, cameras, draw = Folder(trained).load().model, load_capture(tiny_case).cameras.resized(20), budget.draw

    def timed_draw(model, camera):
        now.seconds += 1e-3 * camera.sizes.prod()
        return draw(model, camera)

    monkeypatch.setattr(budget, "draw", timed_draw)
    short, long = (budget.plan_finish(Clock(own, now.seconds), model, cameras, Settings()) for own in (100, 1e6))
    assert long.reduction == TrainSettings().validate_resolution_level < short.reduction
    assert 5 < 1e-3 * budget.SCORED_VIEWS * cameras.sizes[0].prod() / short.reduction**2 <= 10
    assert short.deadline > now.seconds + 70


def test_a_short_trial_of_a_deep_network_ends_with_small_pictures_and_a_coarse_mesh(tiny_case):
    conf = settings_from(read_conf(find_conf("neus")))
    model, cameras = SimpleNamespace(settings=conf.model), load_capture(tiny_case).cameras.resized(20)
    short, whole = (
        budget.plan_finish(Clock(), model, cameras, replace(conf, train=replace(conf.train, end_iter=steps)))
        for steps in (2, conf.train.end_iter)
    )
    assert cameras.sizes[0].prod() / short.reduction**2 <= 200 and short.mesh.most_resolution == 64
    assert (whole.mesh, whole.reduction) == (conf.mesh, conf.train.validate_resolution_level)


def test_a_stage_does_not_count_the_one_inside_it(now):
    clock = Clock(began=now.seconds)
    with clock.stage("train"):
        now.seconds += 5
        with clock.stage("save"):
            now.seconds += 2
        now.seconds += 1
    assert clock.seconds() == pytest.approx({"other": 0, "train": 6, "save": 2}, abs=1e-6)


def test_a_run_that_began_under_a_budget_goes_on_at_its_own_pace():
    trainer = SimpleNamespace(settings=TrainSettings(), step=5001, progress=0.5)
    assert schedule_for(trainer, math.inf).steps == 10_000
