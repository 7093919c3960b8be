"""Draws docs/chamfer.png and docs/demo.jpg from the runs of `benchmarks.reconstruction default confs`.

    python -m benchmarks.figures [--runs exp/benchmarks] --openmvs CASE CPU_SECONDS CHAMFER [--openmvs ...]

Needs matplotlib.
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import trimesh
from PIL import Image

from recon.geometry.cameras import Cameras
from recon.loading.load import load_capture
from recon.scenes.raster import rasterise

_DOCS = Path(__file__).parents[1] / "docs"
_CONFS = ("fast", "pet_peps", "quality")
_VIEW, _ZOOM = 11, 3


def plot_chamfer(runs: Path, openmvs: list[list[str]]) -> None:
    figure, axes = plt.subplots(figsize=(6.4, 4), layout="constrained")
    for (case, seconds, chamfer), colour in zip(
        openmvs, plt.rcParams["axes.prop_cycle"].by_key()["color"], strict=False
    ):
        points = [
            [json.loads((runs / case / conf / name).read_text())[key] for conf in _CONFS]
            for name, key in (("cost.json", "cpu_seconds"), ("scores.json", "chamfer"))
        ]
        axes.plot(*points, "o-", color=colour, label=f"{case}: recon")
        axes.plot(float(seconds), float(chamfer), "*", color=colour, markersize=13, label=f"{case}: OpenMVS")
        for conf, *point in zip(_CONFS, *points, strict=True):
            axes.annotate(conf, point, (0, 7), textcoords="offset points", ha="center", fontsize=8)
    axes.set(xlabel="CPU-seconds of the whole command", ylabel="Chamfer distance, mm", xlim=0, ylim=0)
    axes.legend(frameon=False, loc="upper left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(_DOCS / "chamfer.png", dpi=110)


def shaded(mesh: trimesh.Trimesh, camera: Cameras) -> Image.Image:
    """Grey on white, as one camera in the mesh's frame sees it."""
    faces = rasterise(camera.resized(_ZOOM), np.asarray(mesh.vertices, np.float32), np.asarray(mesh.faces)).face
    light = trimesh.unitize([-0.5, -0.6, -1]) @ camera.rotations[0]
    shade = np.where(faces >= 0, 0.2 + 0.7 * (mesh.face_normals @ light).clip(0)[faces], 1)
    return Image.fromarray((shade * 255).astype(np.uint8)).reduce(_ZOOM).convert("RGB")


def picture_demo(run: Path) -> None:
    """A photo, and the mesh from the same camera."""
    capture, mesh = load_capture(run / "case"), trimesh.load_mesh(run / "mesh.ply", process=False)
    picture = shaded(mesh, capture.cameras.transformed(capture.to_world).select([_VIEW]))
    photo = capture.images[_VIEW, : picture.height, : picture.width]
    Image.fromarray(np.hstack([photo, picture])).save(_DOCS / "demo.jpg", quality=88)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("exp/benchmarks"))
    parser.add_argument("--openmvs", nargs=3, action="append", required=True)
    options = parser.parse_args()
    plot_chamfer(options.runs, options.openmvs)
    picture_demo(options.runs / "demo" / "pet_peps")


if __name__ == "__main__":
    main()
