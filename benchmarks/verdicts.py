"""Prints the tables of docs/verdict.md. Cases are looked up in $RECON_DATA; finished runs are judged again.

python -m benchmarks.verdicts [RUN ...] [--runs exp/verdicts] [--threads N]
"""

import argparse
import json
import sys
from bisect import bisect
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import trimesh

from benchmarks import spoilt
from benchmarks.runs import print_table
from benchmarks.spoilt import Case, Change
from recon.capture.cases import find_case
from recon.cli.main import main as recon
from recon.config.settings import settings_from
from recon.experiment.cases import Experiment
from recon.experiment.folder import Folder
from recon.experiment.matching import as_trained
from recon.metrics.evaluate import evaluate_mesh
from recon.metrics.settings import EvaluationSettings
from recon.monitor.judging.evidence import Evidence
from recon.monitor.verdict import Effort, Verdict
from recon.scenes.catalogue import SCENES
from recon.scenes.write import write_scene
from recon.stereo.photos import prepare_photos
from recon.training.settings import TrainSettings

_CONF = Path(__file__).with_name("verdicts.conf")
_LIMITS, _GRADES = (1, 4, 12), ("good", "doubtful", "failed")
_WIDTH, _VIEWS = 400, 24
_UNCHECKED = "dataset.check_cameras=false"  # the check would refuse most of the spoilt cameras before training
_TRUSTED = "dataset.mask_meaning=outline"  # or else loose masks would be replaced
_NO_MASKS = "dataset.use_masks=false dataset.find_object=false"
_FOUND = "dataset.use_masks=false dataset.use_segmenter=false"
_LONGER = "train.shaping_steps=150 train.most_steps=400 mesh.most_resolution=384"
_SHAPED = "train.shaping_steps=700 train.most_steps=400"


@dataclass(frozen=True)
class Trial:
    case: str
    settings: str = ""
    change: Change = lambda case: case


SOUND = {
    "teapot": Trial("demo", _LONGER),
    "teapot, no masks": Trial("demo", f"{_NO_MASKS} {_LONGER}"),
    "teapot, found outlines": Trial("demo", f"{_FOUND} {_LONGER}"),
    "teapot, 12 photos": Trial("demo", "", spoilt.only(slice(None, None, 2))),
    "teapot, JPEG at 40": Trial("demo", "", spoilt.photos(spoilt.compressed)),
    "teapot, loose bounds": Trial("demo", "dataset.sphere_scale=1.8"),
    "thin parts": Trial("thin_parts"),
    "hollows": Trial("deep_hollows"),
    "carving, changing light": Trial("changing_light"),
    "carving, turned over": Trial("turned_over"),
    "carving, no masks": Trial("changing_light", _NO_MASKS),
    "glossy teapot": Trial("glossy"),
    "armadillo": Trial("armadillo"),
    "armadillo, no masks": Trial("armadillo", _NO_MASKS),
    "armadillo, 8 photos": Trial("armadillo", "", spoilt.only(slice(1, None, 3))),
    "armadillo, cameras 0.3° off": Trial("armadillo", "", spoilt.shaken(0.3)),
    "plain skull": Trial("plain_skull"),
    "clay bust": Trial("clay_bust"),
    "steel cow": Trial("steel_cow", _SHAPED),
}
SPOILT = {
    "teapot, bounds at 0.6": Trial("demo", f"dataset.sphere_scale=0.6 {_LONGER}"),
    "armadillo, bounds at 0.5, no masks": Trial("armadillo", f"dataset.sphere_scale=0.5 {_NO_MASKS} {_LONGER}"),
    "thin parts, bounds at 0.7, no masks": Trial("thin_parts", f"dataset.sphere_scale=0.7 {_NO_MASKS}"),
    "armadillo, table 50 mm too high": Trial("armadillo", "dataset.support=[0,0,1,-50]"),
    "armadillo, focal length x 1.1": Trial("armadillo", _UNCHECKED, spoilt.focal(1.1)),
    "teapot, focal length x 0.8": Trial("demo", _UNCHECKED, spoilt.focal(0.8)),
    "hollows, distorted": Trial("deep_hollows", _UNCHECKED, spoilt.distorted(0.15)),
    "teapot, cameras shuffled": Trial("demo", _UNCHECKED, spoilt.shuffled),
    "armadillo, cameras 4° off": Trial("armadillo", _UNCHECKED, spoilt.shaken(4)),
    "clay bust, cameras 4° off": Trial("clay_bust", _UNCHECKED, spoilt.shaken(4)),
    "armadillo, turned by 40° half-way": Trial("armadillo", _UNCHECKED, spoilt.moved(40, 0)),
    "teapot, slid half-way, no masks": Trial("demo", f"{_UNCHECKED} {_NO_MASKS}", spoilt.moved(20, 0.2)),
    "steel cow, turned by 30° half-way": Trial("steel_cow", _UNCHECKED, spoilt.moved(30, 0)),
    "armadillo, masks 15 px loose": Trial("armadillo", _TRUSTED, spoilt.grown_masks(15)),
    "teapot, masks 15 px tight": Trial("demo", _TRUSTED, spoilt.grown_masks(-15)),
    "clay bust, masks 15 px loose": Trial("clay_bust", _TRUSTED, spoilt.grown_masks(15)),
    "plain skull, boxes for masks": Trial("plain_skull", _TRUSTED, spoilt.masks(spoilt.boxed)),
    "armadillo, masks of other photos": Trial("armadillo", f"{_UNCHECKED} {_TRUSTED}", spoilt.masks_of_others),
    "armadillo, 3 photos": Trial("armadillo", _UNCHECKED, spoilt.only(slice(1, None, 8))),
    "white mug, not shaped": Trial("white_mug", "train.shaping_steps=0"),
    "steel cow, no masks": Trial("steel_cow", _NO_MASKS),
}


def _base(name: str, root: Path) -> Case:
    """With 24 or 25 photos, 400 pixels wide; the plain cases keep their 36."""
    if not (folder := root / "cases" / name).exists():
        if name in SCENES:
            scene = SCENES[name]
            coarser = replace(scene.material, grain_mm=2 * scene.material.grain_mm)
            size = _WIDTH, _WIDTH * 3 // 4
            write_scene(replace(scene, material=coarser, views=_VIEWS, size=size, resolution=160), folder)
        else:
            case = Case.read(find_case(name))
            spoilt.shrunk(spoilt.only(slice(None, None, len(case.images) // _VIEWS))(case), _WIDTH).write(folder)
    return Case.read(folder)


def _trained(name: str, trial: Trial, root: Path, flags: list[str]) -> Path:
    """The folder that holds the trial's `case` and its `run`."""
    folder = root / "_".join("".join(letter for letter in name if letter not in ",°").split())
    if not (folder / "run" / "summary.json").is_file():
        case = trial.change(_base(trial.case, root)).write(folder / "case")
        settings = [f"--set={setting}" for setting in trial.settings.split()]
        recon([f"--case={case}", f"--conf={_CONF}", f"--base_exp_dir={folder / 'run'}", *settings, *flags])
    return folder


def _judged(folder: Path) -> tuple[float, Verdict]:
    """The run's Chamfer distance in pixel widths, and the verdict of the code as it is now."""
    run, case = Folder(folder / "run"), folder / "case"
    settings = settings_from(run.recorded() | {"general.base_exp_dir": str(run.root)})
    capture, checkpoint = Experiment(str(case), settings).capture(), run.load()
    model, mesh = checkpoint.model, trimesh.load_mesh(run.mesh, process=False)
    evidence = Evidence(mesh, as_trained(capture, model), prepare_photos(capture, model.device), model)
    is_fully_shaped = settings.train.shaping_steps >= TrainSettings().shaping_steps
    verdict = Verdict.of(evidence, Effort(checkpoint.training["step"], False, False, is_fully_shaped))
    if (printed := run.root / "print.json").is_file():
        verdict = verdict.with_loose_pieces(json.loads(printed.read_text()).get("loose_share", 0))
    pixel = capture.cameras.footprint * np.linalg.norm(capture.to_world[0, :3])
    return evaluate_mesh(run.mesh, EvaluationSettings(samples=20_000), case)["chamfer"] / pixel, verdict


def main() -> None:
    trials = SOUND | SPOILT
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(trials), help="rows of the table; all by default")
    parser.add_argument("--runs", type=Path, default=Path("exp/verdicts"))
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    flags = [f"--threads={options.threads}"] * (options.threads is not None)
    with redirect_stdout(sys.stderr):
        judged = {name: _judged(_trained(name, trials[name], options.runs, flags)) for name in options.names}
    counts = Counter((bisect(_LIMITS, chamfer), verdict.grade) for chamfer, verdict in judged.values())
    bands = "under 1", "1 to 4", "4 to 12", "over 12"
    print_table(
        ("Chamfer, pixel widths", *_GRADES),
        ((band, *(counts[row, grade] for grade in _GRADES)) for row, band in enumerate(bands)),
    )
    print()
    print_table(
        ("Run", "Chamfer, pixel widths", "Verdict", "Cause"),
        ((name, f"{chamfer:.2f}", verdict.grade, verdict.cause or "") for name, (chamfer, verdict) in judged.items()),
    )


if __name__ == "__main__":
    main()
