"""Makes each kind of edit to a finished run, as the page does, and times its draft and its exact solid.

    python -m benchmarks.editing armadillo exp/armadillo/pet_peps [--check]

Times are CPU-seconds from the edit to the mesh that is ready to be sent. With --check, each exact solid is exported
and handed to `check_export`.
"""

import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from trimesh import transform_points

from benchmarks.check_export import faults
from recon.config.settings import Settings, settings_from
from recon.experiment.cases import Experiment
from recon.experiment.export import workpiece_of
from recon.experiment.folder import Folder
from recon.exporting.export import export_workpiece
from recon.printing.workpiece import Workpiece
from recon.viewer.drawing import coloured_glb
from recon.viewer.maker import draft_layout, exact_layout
from recon.viewer.paints import PAINTS


def edits(workpiece: Workpiece) -> dict[str, dict]:
    """Each adds to those before it."""
    placement, vertices = workpiece.placement, np.asarray(workpiece.mesh.vertices)
    to_world, (lower, upper) = np.linalg.inv(placement.from_world), workpiece.mesh.bounds
    middle, size = transform_points([placement.middle], to_world)[0], (upper - lower).max()
    slant = to_world[:3, :3] @ [0.3, 0.2, 1] / np.linalg.norm(to_world[:3, 0])
    return {
        "none": {},
        "smoothing": {"smoothing": 3.0},
        "a lump": {"erase_lumps": ((*vertices[placement.vertices[:, 2].argmax()], 0.08 * size),)},
        "a crop": {"crop": (*(lower - 0.1 * size), *(upper - [0.15, 0, 0] * (upper - lower)))},
        "a cut": {"cuts": ((*slant, -slant @ (middle - 0.1 * size * slant)),)},
        "lying on the cut": {"up": tuple(slant)},
        "a free turn": {"up": tuple(to_world[:3, :3] @ [1, 2, -0.5])},
        "a length": {"length_mm": 120.0, "height_mm": None, "scale": None},
    }


def main(case: str, root: str, *flags: str) -> None:
    settings: Settings = settings_from(Folder(Path(root)).recorded() | {"general.base_exp_dir": root})
    exact, export = workpiece_of(Experiment(case, settings)), settings.export
    draft = exact.fork()
    print(f"{len(exact.mesh.faces):,} faces\n\n| Edit | Draft | Exact | Faces | Faults |\n|---|---|---|---|---|")
    for name, values in edits(exact).items():
        export, seconds = replace(export, **values), []
        for make, workpiece in ((draft_layout, draft), (exact_layout, exact)):
            began = time.process_time()
            layout = make(workpiece, export)
            coloured_glb(layout.shell, PAINTS["Photos"].colours(layout))
            seconds.append(time.process_time() - began)
        found = ["not checked"]
        if "--check" in flags:
            with TemporaryDirectory() as folder:
                found = faults(Path(export_workpiece(exact, Path(folder) / "model.stl", export).file)) or ["none"]
        print(f"| {name} | {seconds[0]:.2f} | {seconds[1]:.1f} | {len(layout.shell.faces):,} | {'; '.join(found)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
