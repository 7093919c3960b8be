"""Prints the tables of docs/verdict.md. Cases are looked up in $RECON_DATA; finished runs are judged again.

python -m benchmarks.verdicts [RUN ...] [--runs exp/verdicts] [--threads N]
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import spoilt
from benchmarks.spoilt import Case, Change
from recon.capture.cases import find_case
from recon.cli.main import main as recon
from recon.scenes.catalogue import SCENES
from recon.scenes.write import write_scene

_CONF = Path(__file__).with_name("verdicts.conf")
_WIDTH, _VIEWS = 400, 24
_UNCHECKED = "dataset.check_cameras=false"  # the check would refuse most of the spoilt cameras before training
_NO_MASKS = "dataset.use_masks=false dataset.find_object=false"
_FOUND = "dataset.use_masks=false dataset.use_segmenter=false"
_SHAPED = "train.shaping_steps=700 train.most_steps=400"


@dataclass(frozen=True)
class Trial:
    case: str
    settings: str = ""
    change: Change = lambda case: case


SOUND = {
    "teapot": Trial("demo"),
    "teapot, no masks": Trial("demo", _NO_MASKS),
    "teapot, found outlines": Trial("demo", _FOUND),
    "teapot, 12 photos": Trial("demo", "", spoilt.only(slice(None, None, 2))),
    "teapot, JPEG at 40": Trial("demo", "", spoilt.photos(spoilt.compressed)),
    "teapot, loose bounds": Trial("demo", "dataset.sphere_scale=1.8"),
    "thin parts": Trial("thin_parts"),
    "thin parts, no masks": Trial("thin_parts", _NO_MASKS),
    "hollows": Trial("deep_hollows"),
    "carving, changing light": Trial("changing_light"),
    "carving, turned over": Trial("turned_over"),
    "carving, no masks": Trial("changing_light", _NO_MASKS),
    "turntable": Trial("turntable"),
    "glossy teapot": Trial("glossy"),
    "armadillo": Trial("armadillo"),
    "armadillo, no masks": Trial("armadillo", _NO_MASKS),
    "armadillo, 8 photos": Trial("armadillo", "", spoilt.only(slice(1, None, 3))),
    "armadillo, masks 3 px loose": Trial("armadillo", "", spoilt.grown_masks(3)),
    "armadillo, cameras 0.3° off": Trial("armadillo", "", spoilt.shaken(0.3)),
    "armadillo, blurred": Trial("armadillo", "", spoilt.photos(spoilt.blurred)),
    "plain skull": Trial("plain_skull"),
    "clay bust": Trial("clay_bust"),
    "steel cow": Trial("steel_cow", _SHAPED),
    "white mug": Trial("white_mug", _SHAPED),
}
SPOILT = {
    "teapot, bounds at 0.6": Trial("demo", "dataset.sphere_scale=0.6"),
    "armadillo, bounds at 0.5, no masks": Trial("armadillo", f"dataset.sphere_scale=0.5 {_NO_MASKS}"),
    "thin parts, bounds at 0.7, no masks": Trial("thin_parts", f"dataset.sphere_scale=0.7 {_NO_MASKS}"),
    "armadillo, table 50 mm too high": Trial("armadillo", "dataset.support=[0,0,1,-50]"),
    "armadillo, focal length x 1.1": Trial("armadillo", _UNCHECKED, spoilt.focal(1.1)),
    "teapot, focal length x 0.8": Trial("demo", _UNCHECKED, spoilt.focal(0.8)),
    "hollows, distorted": Trial("deep_hollows", _UNCHECKED, spoilt.distorted(0.15)),
    "teapot, cameras shuffled": Trial("demo", _UNCHECKED, spoilt.shuffled),
    "armadillo, cameras shuffled, no masks": Trial("armadillo", f"{_UNCHECKED} {_NO_MASKS}", spoilt.shuffled),
    "armadillo, cameras 4° off": Trial("armadillo", _UNCHECKED, spoilt.shaken(4)),
    "clay bust, cameras 4° off": Trial("clay_bust", _UNCHECKED, spoilt.shaken(4)),
    "armadillo, turned by 40° half-way": Trial("armadillo", _UNCHECKED, spoilt.moved(40, 0)),
    "teapot, slid half-way, no masks": Trial("demo", f"{_UNCHECKED} {_NO_MASKS}", spoilt.moved(20, 0.2)),
    "steel cow, turned by 30° half-way": Trial("steel_cow", _UNCHECKED, spoilt.moved(30, 0)),
    "armadillo, masks 15 px loose": Trial("armadillo", "", spoilt.grown_masks(15)),
    "teapot, masks 15 px tight": Trial("demo", "", spoilt.grown_masks(-15)),
    "clay bust, masks 15 px loose": Trial("clay_bust", "", spoilt.grown_masks(15)),
    "plain skull, boxes for masks": Trial("plain_skull", "", spoilt.masks(spoilt.boxed)),
    "armadillo, masks of other photos": Trial("armadillo", _UNCHECKED, spoilt.masks_of_others),
    "armadillo, 3 photos": Trial("armadillo", _UNCHECKED, spoilt.only(slice(1, None, 8))),
    "teapot, 4 photos, no masks": Trial("demo", f"{_UNCHECKED} {_NO_MASKS}", spoilt.only(slice(None, None, 6))),
    "white mug, not shaped": Trial("white_mug", "train.shaping_steps=0"),
    "steel cow, no masks": Trial("steel_cow", _NO_MASKS),
    "clay bust, no masks": Trial("clay_bust", _NO_MASKS),
    "teapot, from a sphere": Trial("demo", "model.start=sphere train.shaping_steps=0"),
    "armadillo, mesh threshold 0.05": Trial("armadillo", "mesh.threshold=-0.05"),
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


def main() -> None:
    trials = SOUND | SPOILT
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(trials), help="rows of the table; all by default")
    parser.add_argument("--runs", type=Path, default=Path("exp/verdicts"))
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    flags = [f"--threads={options.threads}"] * (options.threads is not None)
    for name in options.names:
        _trained(name, trials[name], options.runs, flags)


if __name__ == "__main__":
    main()
