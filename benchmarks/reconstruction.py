"""Prints the tables of docs/benchmarks.md. Cases are looked up in $RECON_DATA; finished runs are reused.

python -m benchmarks.reconstruction [TABLE ...] [--runs exp/benchmarks] [--threads N]
"""

import argparse
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.runs import Run, measure, print_table, train
from recon.capture.cases import find_case
from recon.loading.load import load_capture
from recon.metrics.evaluate import evaluate_mesh
from recon.metrics.settings import EvaluationSettings
from recon.scenes.catalogue import SCENES

Rows = Iterator[tuple[object, ...]]
SURFACE = ("Chamfer, mm", "Normals", "Stray")


@contextmanager
def _cold_kernels() -> Iterator[None]:
    before = os.environ.copy()
    with TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        yield
    del os.environ["NUMBA_CACHE_DIR"]
    os.environ.update(before)


@dataclass(frozen=True)
class Bench:
    runs: Path
    flags: list[str]

    def run(self, case: str, name: str, *flags: object) -> Run:
        return train(self.runs / Path(case).name / name.replace(" ", "_").replace(",", ""), case, *self.flags, *flags)

    def scores(self, case: str, run: Run, **options: Any) -> dict[str, Any]:
        if not (record := run.folder / "scores.json").is_file():
            source = run.folder / "case" if case in SCENES else find_case(case)
            settings = EvaluationSettings(threshold_mm=1, **options)
            capture = load_capture(source) if settings.seen_only else None
            record.write_text(json.dumps(evaluate_mesh(run.folder / "mesh.ply", settings, source, capture)))
        return dict(json.loads(record.read_text()))

    def surface(self, case: str, run: Run, **options: Any) -> tuple[str, ...]:
        scores = self.scores(case, run, **options)
        if "normal_deg" not in scores:
            return f"median {scores['completeness_median']:.3f}, {scores['recall']:.1%} within 1", "", ""
        return f"{scores['chamfer']:.3f}", f"{scores['normal_deg']:.1f}°", f"{scores['stray']:.2%}"

    def default(self) -> None:
        def rows() -> Rows:
            for case in ("dtu_scan24", "dtu_scan65", "armadillo", "armadillo --no_masks", "plain_skull", "demo"):
                name, *flags = case.split()
                # The demo is a user's first run, so its kernels are not compiled yet.
                with _cold_kernels() if name == "demo" else nullcontext():
                    run = self.run(name, "no_masks" if flags else "pet_peps", *flags)
                cost, seconds = run.cost, run.summary["seconds"]
                times = f"{cost.seconds:.0f}", f"{cost.cpu_seconds:.0f}", f"{seconds['start']:.0f}"
                speed = f"{round(run.summary['rays'] / seconds['train'], -3):,.0f}"
                yield f"`{case}`", *self.surface(name, run), *times, speed, f"{cost.gibibytes:.1f}"

        print_table(("Case", *SURFACE, "Seconds", "CPU-s", "Start, s", "Rays/s", "GiB"), rows())

    def everyday(self) -> None:
        def rows() -> Rows:
            offline = ["--no_masks", "--set=dataset.use_segmenter=false"]
            for case in ("clay_bust", "steel_cow", "white_mug"):
                for masks, flags in {"found": ["--no_masks"], "given": [], "found without the model": offline}.items():
                    run = self.run(case, f"masks {masks}", *flags)
                    cost = f"{run.cost.cpu_seconds:.0f}", f"{run.cost.gibibytes:.1f}"
                    yield f"`{case}`", masks, *self.surface(case, run), *cost

        print_table(("Case", "Masks", *SURFACE, "CPU-s", "GiB"), rows())

    def confs(self) -> None:
        def rows() -> Rows:
            for case in ("armadillo", "plain_skull"):
                for conf in ("fast", "pet_peps", "quality"):
                    run = self.run(case, conf, "--conf", conf)
                    times = f"{run.cost.seconds:.0f}", f"{run.cost.cpu_seconds:.0f}"
                    yield f"`{case}`", f"`{conf}`", *self.surface(case, run), *times

        print_table(("Case", "Conf", *SURFACE, "Seconds", "CPU-s"), rows())

    def fair_start(self) -> None:
        papers = "--set=model.start=sphere", "--set=train.patch_weight=0"
        variants = {"with shaping": papers, "the field alone": ("--conf=from_sphere",)}

        def rows() -> Rows:
            for case in ("armadillo", "clay_bust"):
                for name, flags in variants.items():
                    run = self.run(case, f"sphere {name}", *flags)
                    yield f"`{case}`", name, *self.surface(case, run), f"{run.cost.cpu_seconds:.0f}"

        print_table(("Case", "From a sphere", *SURFACE, "CPU-s"), rows())

    def scenes(self) -> None:
        names = [name for name in SCENES if name != "demo"]
        rows = ((f"`{name}`", *self.surface(name, self.run(name, "fast", "--conf=fast"))) for name in names)
        print_table(("Scene", *SURFACE), rows)

    def poses(self) -> None:
        disturbed = str(_disturbed(find_case("armadillo"), self.runs / "cases" / "disturbed"))
        off = "--set=train.refine_poses=false"
        variants = {"exact": ["armadillo"], "exact, not refined": ["armadillo", off]}
        variants |= {"disturbed": [disturbed], "disturbed, not refined": [disturbed, off]}
        rows = (
            (name, *self.surface(case, self.run(case, f"poses {name}", "--conf=fast", *flags), align=True))
            for name, (case, *flags) in variants.items()
        )
        print_table(("Cameras", *SURFACE), rows)

    def halves(self) -> None:
        def rows() -> Rows:
            for case in ("dtu_scan24", "dtu_scan65"):
                flags = "--conf=fast", "--set=train.hold_out=2"
                odd, even = (self.run(case, f"half {i}", *flags, f"--set=train.hold_out_first={i}") for i in (0, 1))
                scores = self.scores(case, even, reference=str(odd.folder / "mesh.ply"), seen_only=True)
                lengths = (f"{scores[name]:.3f}" for name in ("chamfer", "completeness_median"))
                yield f"`{case}`", *lengths, f"{scores['f_score']:.1%}"

        print_table(("Case", "Chamfer, mm", "Median, mm", "F-score at 1 mm"), rows())

    def speed(self) -> None:
        def rows() -> Rows:
            yield "`--help`", f"{measure('--help').seconds:.2f} s"
            shutil.copytree(
                self.run("dtu_scan24", "pet_peps").folder, copy := self.runs / "meshing", dirs_exist_ok=True
            )
            for size in (512, 1024):
                flags = "--case=dtu_scan24", f"--base_exp_dir={copy}", f"--mesh_resolution={size}"
                cost = measure("--mode=validate_mesh", *flags)
                yield f"`validate_mesh` at {size}³", f"{cost.seconds:.1f} s, {cost.gibibytes:.1f} GiB"
            one, two = (self.run("armadillo", f"threads {n}", "--end_iter=400", f"--threads={n}") for n in (1, 2))
            training = one.summary["seconds"]["train"] / two.summary["seconds"]["train"]
            yield (
                "two threads over one",
                f"{training:.2f} in training, {one.cost.seconds / two.cost.seconds:.2f} in all",
            )

        print_table(("What", "Measured"), rows())


def _disturbed(case: Path, folder: Path) -> Path:
    """The case with each camera turned by 0.2 degrees and moved by 1 mm, in random directions."""
    if not folder.exists():
        shutil.copytree(case, folder, copy_function=shutil.copyfile)
        matrices, generator = dict(np.load(case / "cameras_sphere.npz")), np.random.default_rng(0)
        for name in [name for name in matrices if name.removeprefix("world_mat_").isdigit()]:
            axis, shift = (vector / np.linalg.norm(vector) for vector in generator.normal(size=(2, 3)))
            centre = -np.linalg.solve(matrices[name][:3, :3], matrices[name][:3, 3])
            motion = np.eye(4)
            motion[:3, :3] = Rotation.from_rotvec(axis * 0.2, degrees=True).as_matrix()
            motion[:3, 3] = centre - motion[:3, :3] @ (centre + shift)
            matrices[name] = matrices[name] @ motion
        np.savez(folder / "cameras_sphere.npz", **matrices)
    return folder


def main() -> None:
    tables = "default", "everyday", "confs", "fair_start", "scenes", "poses", "halves", "speed"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["default"], help=", ".join(tables))
    parser.add_argument("--runs", type=Path, default=Path("exp/benchmarks"))
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if unknown := set(options.tables) - set(tables):
        parser.error(f"there is no table {', '.join(unknown)}")
    bench = Bench(options.runs, [f"--threads={options.threads}"] * (options.threads is not None))
    for table in options.tables:
        getattr(bench, table)()


if __name__ == "__main__":
    main()
