"""The figures of docs/own-photos.md, and the accuracy of captures without cameras.

    python -m benchmarks.captures poses WORK CASE...      time and error of poses from photos alone
    python -m benchmarks.captures sheet WORK CASE...      the marker sheet's scale, from photos alone
    python -m benchmarks.captures chamfer WORK CASE... [-- FLAGS]   CASE[:photos][:no_masks] against its truth.npz
    python -m benchmarks.captures large WORK CASE         loading 100 and 500 photos of 24 megapixels

A CASE is a folder in NeuS's layout, in millimetres, or the name of a generated scene. WORK keeps what was made.
"""

import os
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from benchmarks.formats import lay_sheet, views_of
from benchmarks.runs import print_table, train
from recon.capture.settings import CaptureSettings
from recon.capture.views import cameras_of
from recon.geometry.lens import resizing
from recon.loading.choose import read_calibration
from recon.loading.load import load_capture
from recon.metrics.evaluate import evaluate_mesh
from recon.metrics.settings import EvaluationSettings
from recon.scenes.catalogue import SCENES
from recon.scenes.write import write_scene


def case_folder(work: Path, name: str) -> Path:
    if name in SCENES and not (work / "scenes" / name).exists():
        write_scene(SCENES[name], work / "scenes" / name)
    return work / "scenes" / name if name in SCENES else Path(name)


def _alignment(case: Path, photos: Path, cache: Path, use_masks: bool) -> tuple[np.ndarray, np.ndarray]:
    """The similarity from the found cameras to the case's own, and how far from its own each then is."""
    found = read_calibration(photos, CaptureSettings(format="photos", use_masks=use_masks), cache).views
    true = {view.photo.path.name: view.centre for view in views_of(case)}
    centres = np.array([true[view.photo.path.name] for view in found])
    matrix, moved, _ = trimesh.registration.procrustes(cameras_of(found).centres, centres, reflection=False)
    return matrix, np.linalg.norm(moved - centres, axis=1)


def poses(work: Path, names: list[str]) -> Iterator[tuple]:
    for case in (case_folder(work, name) for name in names):
        began = time.process_time()
        _, errors = _alignment(case, case, work / f"poses-{case.name}", use_masks=False)
        seconds = time.process_time() - began
        yield case.name, f"{len(errors)} of {len(views_of(case))}", f"{np.median(errors):.2f}", f"{seconds:.0f}"


def sheet(work: Path, names: list[str]) -> Iterator[tuple]:
    for case in (case_folder(work, name) for name in names):
        photos, cache = work / f"sheet-{case.name}" / "photos", work / f"sheet-{case.name}"
        scale = load_capture(photos if photos.exists() else lay_sheet(case, photos), cache=cache).millimetres_per_unit
        true = np.cbrt(np.linalg.det(_alignment(case, photos, cache, use_masks=True)[0]))
        yield case.name, f"{100 * (scale / true - 1):+.3f}%" if scale else "not found"


def chamfer(work: Path, names: list[str], flags: list[str]) -> Iterator[tuple]:
    for name, *ways in (spelled.split(":") for spelled in names):
        case = case_folder(work, name)
        more = ["--set", "dataset.format=photos"] * ("photos" in ways) + ["--no_masks"] * ("no_masks" in ways)
        run = train(work / "-".join([case.name, *ways]), case, *more, *flags)
        path = run.folder / "mesh.ply"
        if "photos" in ways:
            matrix, _ = _alignment(case, case, run.folder, "no_masks" not in ways)
            trimesh.load_mesh(path, process=False).apply_transform(matrix).export(path := run.folder / "aligned.ply")
        scores = evaluate_mesh(path, EvaluationSettings(align="photos" in ways, samples=100_000), case)
        yield run.folder.name, f"{scores['chamfer']:.3f}", f"{run.cost.cpu_seconds:.0f}"


def large(work: Path, names: list[str]) -> Iterator[tuple]:
    """The case's photos are enlarged, and repeated as hard links."""
    case = case_folder(work, names[0])
    views, sphere = views_of(case), np.load(case / "cameras_sphere.npz")["scale_mat_0"]
    size = tuple(round(length * (24e6 / np.prod(views[0].photo.size)) ** 0.5) for length in views[0].photo.size)
    projections = resizing(views[0].photo.size, size) @ cameras_of(views).projections
    for count in (100, 500):
        folder = work / f"large-{count}"
        if not folder.exists():
            folder.mkdir(parents=True)
            for index in range(count):
                if not (original := work / f"large-{index % len(views)}.jpg").exists():
                    Image.open(views[index % len(views)].photo.path).resize(size).save(original, quality=95)
                os.link(original, folder / f"{index:04d}.jpg")
            matrices = {f"world_mat_{index}": projections[index % len(views)] for index in range(count)}
            np.savez(folder / "cameras_sphere.npz", scale_mat_0=sphere, **matrices)
        began = time.process_time()
        height, width = load_capture(folder).images.shape[1:3]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        yield count, f"{width}x{height}", f"{time.process_time() - began:.0f}", f"{peak:.1f}"


def main() -> None:
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    if split < 4:
        raise SystemExit(__doc__)
    what, work, names = sys.argv[1], Path(sys.argv[2]), sys.argv[3:split]
    tables = {
        "poses": (("Case", "Posed", "Median camera error, mm", "CPU-seconds"), poses(work, names)),
        "sheet": (("Case", "Scale error"), sheet(work, names)),
        "chamfer": (("Run", "Chamfer, mm", "CPU-seconds"), chamfer(work, names, sys.argv[split + 1 :])),
        "large": (("Photos", "Loaded at", "CPU-seconds", "Peak GiB"), large(work, names)),
    }
    print_table(*tables[what])


if __name__ == "__main__":
    main()
