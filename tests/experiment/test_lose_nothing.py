"""Whatever ends a run, going on gives the weights of an unbroken one."""

import errno
import os
import shlex
import signal
import sys
from contextlib import contextmanager

import pytest
import torch
import trimesh

from benchmarks.interruptions import same_weights, start
from recon.experiment import signals
from recon.experiment.folder import Folder
from recon.model.meshing import mesh_of
from recon.training.trainer import Trainer


@pytest.fixture
def after_step(monkeypatch):
    """Has an action done to the trainer after a step, the first `times` times that it is reached."""

    def arrange(step, action, times=1):
        advance, left = Trainer.advance, iter(range(times))

        def advance_and_act(trainer, *arguments):
            statistics = advance(trainer, *arguments)
            if trainer.step == step and next(left, None) is not None:
                action(trainer)
            return statistics

        monkeypatch.setattr(Trainer, "advance", advance_and_act)

    return arrange


@contextmanager
def files_up_to(size):
    """A write past this size fails, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 13), (signal.SIGTERM, 1)])
def test_a_signal_saves_and_says_how_to_go_on(tiny, command, after_step, trained, tmp_path, number, step):
    after_step(step, lambda _: signal.raise_signal(number))
    handler = signal.getsignal(number)
    stopped = tiny(root := tmp_path / "a run")
    assert stopped.status == 1 and f"Stopped at step {step}" in stopped.err and signal.getsignal(number) == handler
    assert Folder(root).load().training["step"] == step
    assert trimesh.load_mesh(root / "previews" / f"{step:08d}.ply", process=False).is_watertight
    assert not any((root / name).exists() for name in ("mesh.ply", "meshes", "summary.json"))
    assert "unfinished" in tiny(root, "--mode", "export", "--output", "model.stl").err

    assert command(*shlex.split(stopped.err.rpartition("Go on with: recon")[2])).status == 0
    assert same_weights(root, trained) and (root / "mesh.ply").read_bytes() == (trained / "mesh.ply").read_bytes()
    assert set(Folder(root).load().history["curves"]) >= set(range(5, 31, 5))


def test_a_stop_before_training_does_not_advise_going_on_with_the_earlier_run(tiny, run_folder, monkeypatch):
    monkeypatch.setattr("recon.experiment.train.begin", lambda *_: signal.raise_signal(signal.SIGTERM))
    stopped = tiny(run_folder, "--seed", 1)
    assert stopped.status == 1 and "--is_continue" not in stopped.err and Folder(run_folder).finished()


def test_many_cases_go_on_with_the_same_command(tiny, tiny_case, after_step, tmp_path):
    after_step(1, lambda _: signal.raise_signal(signal.SIGINT))
    assert tiny(tmp_path, "--case", tiny_case, "other").err.endswith(" other\n")


def test_a_second_signal_quits_at_once_unless_it_echoes_the_first():
    stop = signals.StopRequest()
    stop(), stop()
    stop.first -= 5
    with pytest.raises(KeyboardInterrupt):
        stop()


def test_a_killed_run_goes_on(tiny, tiny_flags, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    root = tmp_path / "run"
    process = start(tiny_flags(root), until=root / "checkpoints" / "ckpt_000010.pth")
    process.kill()
    process.communicate()
    (half_written := root / "checkpoints" / ".ckpt_000020.1.partial.pth").touch()
    (scratch := root / ".input.abc").mkdir()
    assert tiny(root, "--is_continue").status == 0
    assert same_weights(root, trained) and not half_written.exists() and not scratch.exists()


def test_a_damaged_newest_checkpoint_costs_only_the_steps_since_the_one_before(tiny, run_folder, trained):
    (run_folder / "summary.json").unlink()
    os.truncate(run_folder / "checkpoints" / "ckpt_000030.pth", 100_000)
    outcome = tiny(run_folder, "--is_continue")
    assert outcome.status == 0 and "damaged" in outcome.err and "Going on from step 20" in outcome.err
    assert same_weights(run_folder, trained)


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_full_disk_costs_only_the_steps_since_the_last_checkpoint(tiny, after_step, trained, tmp_path):
    with files_up_to(50_000) as fill_the_disk:
        after_step(12, fill_the_disk)
        outcome = tiny(root := tmp_path / "run")
    assert outcome.status == 1 and "--is_continue" in outcome.err and "00000030.ply'. Check" in outcome.err
    assert f"A checkpoint could not be written ([Errno {errno.EFBIG}]" in outcome.err
    assert outcome.err.count("TensorBoard's log ends here") == 1
    assert [path.name for path in (root / "checkpoints").iterdir()] == ["ckpt_000010.pth"]
    assert not (root / "mesh.ply").exists() and not list(root.rglob("*.partial*"))
    assert tiny(root, "--is_continue").status == 0 and same_weights(root, trained)


def test_a_film_that_did_not_fit_on_the_disk_is_a_failure(tiny, run_folder):
    with files_up_to(3000) as fill_the_disk:
        fill_the_disk(None)
        outcome = tiny(run_folder, "--mode", "interpolate_0_3", "--image_resolution", 4)
    assert outcome.status == 1 and "has room" in outcome.err and not list((run_folder / "render").iterdir())


def test_meshing_again_does_not_finish_a_run_that_has_begun_meanwhile(tiny, run_folder, monkeypatch):
    def mesh_while_a_run_begins(*arguments):
        Folder(run_folder).set_aside_run()
        return mesh_of(*arguments)

    monkeypatch.setattr("recon.experiment.remesh.mesh_of", mesh_while_a_run_begins)
    assert tiny(run_folder, "--mode", "validate_mesh").status == 0 and Folder(run_folder).finished() is None


def test_a_new_run_keeps_the_earlier_ones_results(tiny, run_folder, trained):
    assert tiny(run_folder, "--end_iter", 2).status == 0
    for name in ("mesh.ply", "report.html", "print.3mf", "checkpoints/ckpt_000030.pth", "recording/config.conf"):
        assert (run_folder / "earlier" / "1" / name).read_bytes() == (trained / name).read_bytes()
    assert [path.name for path in Folder(run_folder).checkpoints()] == ["ckpt_000002.pth"]


def test_going_on_from_an_older_checkpoint_keeps_the_later_ones_out_of_the_way(tiny, run_folder, trained):
    assert tiny(run_folder, "--ckpt_name", "ckpt_000020.pth", "--end_iter", 22).status == 0
    assert Folder(run_folder).load().training["step"] == 22
    assert same_weights(run_folder / "earlier" / "1", trained)


def test_going_on_remembers_the_runs_settings(command, tiny_case, run_folder):
    assert command("--case", tiny_case, "--base_exp_dir", run_folder, "--is_continue", "--end_iter", 32).status == 0
    summary = Folder(run_folder).finished()
    assert (summary["steps"], summary["mesh_resolution"]) == (32, 48)


def test_two_runs_cannot_share_a_folder(tiny, run_folder):
    with Folder(run_folder).claimed():
        outcome = tiny(run_folder)
    assert outcome.status == 2 and "Another run is using" in outcome.err


def poison(trainer):
    with torch.no_grad():
        trainer.model.exposures.fill_(torch.nan)


@pytest.mark.parametrize(("step", "said"), [(3, "Finding a starting surface"), (20, "Going on from step 10")])
def test_a_loss_that_is_not_finite_rolls_back_and_goes_on(tiny, after_step, tmp_path, step, said):
    after_step(step, poison)
    outcome = tiny(root := tmp_path / "run")
    assert outcome.status == 0 and said in outcome.err.partition("Rolling back")[2]
    summary = Folder(root).finished()
    assert (summary["steps"], summary["rollbacks"]) == (30, 1) and summary["psnr"] > 18


def test_training_that_keeps_diverging_is_a_failure(tiny, after_step, tmp_path):
    after_step(11, poison, times=10)
    outcome = tiny(root := tmp_path / "run")
    assert outcome.status == 1 and "Likely causes" in outcome.err and outcome.err.count("Rolling back") == 3
    assert Folder(root).load().model.exposures.isfinite().all() and not (root / "mesh.ply").exists()


def test_a_field_without_a_surface_is_a_failure(tiny, run_folder):
    checkpoint = Folder(run_folder).load()
    checkpoint.model.field.distance.bias.data += 1000
    Folder(run_folder).save(checkpoint)
    outcome = tiny(run_folder, "--mode", "validate_mesh")
    assert outcome.status == 1 and "no surface. Likely causes" in outcome.err
