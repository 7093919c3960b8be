"""What attention, modulation and PEPS are worth at equal time, on plain and shiny objects and on few photos.

    python -m benchmarks.parts [CASE ...] [--seconds 18] [--seeds 3] [--runs exp/benchmarks]

Stereo and shaping run once for each case. Every variant then trains from that start for the same CPU-seconds of one
thread, and its mesh is scored. Finished trials are reused, so several processes can take a case each.
"""

import argparse
import json
import time
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch

from benchmarks.runs import print_table
from recon.capture.cases import find_case
from recon.config.settings import Settings, settings_from
from recon.devices.choice import use_threads
from recon.geometry.rig import Rig
from recon.loading.load import load_capture
from recon.mesh.ply import write_ply
from recon.metrics.evaluate import evaluate_mesh
from recon.metrics.settings import EvaluationSettings
from recon.model.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from recon.model.meshing import MeshSettings, mesh_of
from recon.model.model import Model
from recon.stereo.photos import GreyPhotos, prepare_photos
from recon.training.begin import begin
from recon.training.objective import Objective
from recon.training.trainer import Trainer

_PAPER = {"resolutions": [96] * 4, "windows": [8, 4, 2, 0], "peps_levels": [0, 0, 0, 4]}  # one set of planes
_PLAIN = {"attention": False, "modulation": False, "peps": False}
# Keys of model.encoder that differ from those, and the tables' rate: the best that were found for each.
VARIANTS: dict[str, tuple[dict[str, Any], float]] = {
    "the whole method": ({}, 0.02),
    "no attention": ({"attention": False, "resolutions": [16, 32, 64, 96]}, 0.015),
    "no modulation": ({"modulation": False}, 0.06),
    "no PEPS": ({"peps": False}, 0.02),
    "no PEPS, larger planes": ({"peps": False, "resolutions": [192] * 4, "windows": [4, 3, 2, 0]}, 0.02),
    "plain grids": (_PLAIN | {"kind": "grid", "resolutions": [24, 48, 112]}, 0.03),
    "a plain hash": (_PLAIN | {"kind": "hash", "resolutions": [32, 64, 128, 256]}, 0.01),
}
_CASES = ("clay_bust", "steel_cow", "plain_skull", "eight_views")
_MESH, _SAMPLES = MeshSettings(256), 100_000


class Trials:
    def __init__(self, case: str, runs: Path, seconds: float) -> None:
        self.case, self.folder, self.seconds = find_case(case), runs / Path(case).name / "parts", seconds
        self.folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def photos(self) -> GreyPhotos:
        return prepare_photos(load_capture(self.case), torch.device("cpu"))

    @cached_property
    def start(self) -> Model:
        if not (path := self.folder / "start.pth").is_file():
            model = begin(self.photos.capture, self.photos, Settings().model, Settings().train)
            save_checkpoint(Checkpoint(model, {}), path)
        return load_checkpoint(path).model

    def _trained(self, name: str, seed: int) -> Trainer:
        (encoder, rate), start = VARIANTS[name], self.start
        entries = {f"model.encoder.{key}": value for key, value in (_PAPER | encoder).items()}
        settings = settings_from(entries | {"train.table_learning_rate": rate, "train.seed": seed})
        torch.manual_seed(seed)
        model = Model(settings.model, start.field.start, Rig.of(self.photos.capture.cameras), start.frame)
        kept = {key: own for key, own in start.state_dict().items() if key.startswith(("rig", "exposures", "colours"))}
        model.load_state_dict(kept, strict=False)
        trainer = Trainer(Objective(model, self.photos, settings.train))
        trainer.advance(0)  # which compiles
        began = time.process_time()
        while (progress := (time.process_time() - began) / self.seconds) < 1:
            trainer.advance(progress)
        return trainer

    def _scores(self, model: Model) -> dict[str, float]:
        write_ply(mesh_of(model, _MESH), mesh := self.folder / "mesh.ply")
        return evaluate_mesh(mesh, EvaluationSettings(samples=_SAMPLES), self.case)

    def result(self, name: str, seed: int) -> dict[str, float]:
        """Without a variant's name, that of the untrained start."""
        if not (record := self.folder / f"{name or 'start'} {seed}.json").is_file():
            trainer = self._trained(name, seed) if name else None
            model = trainer.model if trainer else self.start
            tables = sum(own.numel() for key, own in model.field.named_parameters() if key.endswith(".table"))
            record.write_text(json.dumps(self._scores(model) | {"steps": trainer and trainer.step, "tables": tables}))
        return dict(json.loads(record.read_text()))


def _row(name: str, cases: list[Trials], seeds: int) -> tuple[str, ...]:
    """Each ratio is over the whole method's score on the same case and seed, with the deviation of the seeds' means."""
    own = [[case.result(name, seed * bool(name)) for case in cases] for seed in range(seeds)]
    whole = [[case.result(next(iter(VARIANTS)), seed) for case in cases] for seed in range(seeds)]

    def ratio(key: str) -> str:
        means = [fmean(a[key] / b[key] for a, b in zip(*pair, strict=True)) for pair in zip(own, whole, strict=True)]
        return f"{fmean(means):.3f}" + (f" ± {stdev(means):.3f}" if seeds > 1 and stdev(means) else "")

    chamfers = (f"{fmean(each['chamfer'] for each in case):.3f}" for case in zip(*own, strict=True))
    steps = f"{fmean(each['steps'] or 0 for seed in own for each in seed):.0f}"
    tables = f"{own[0][0]['tables'] / 1e6:.2f} M" * bool(name)
    return name or "the start, untrained", tables, steps, *chamfers, ratio("chamfer"), ratio("normal_deg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=_CASES)
    parser.add_argument("--seconds", type=float, default=18)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs", type=Path, default=Path("exp/benchmarks"))
    options = parser.parse_args()
    use_threads(1)
    cases = [Trials(case, options.runs, options.seconds) for case in options.cases]
    # A seed at a time, so that a host that is busy for a while slows every variant alike.
    for case in cases:
        for seed in range(options.seeds):
            for name in VARIANTS:
                case.result(name, seed)
    columns = "Variant", "Table weights", "Steps", *(f"`{case.case.name}`" for case in cases), "Chamfer", "Normals"
    print_table(columns, (_row(name, cases, options.seeds) for name in (*VARIANTS, "")))


if __name__ == "__main__":
    main()
