"""Draws docs/demo.jpg from the demo's run of `benchmarks.reconstruction default`.

python -m benchmarks.figures [--runs exp/benchmarks]
"""

import argparse
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from recon.geometry.cameras import Cameras
from recon.loading.load import load_capture
from recon.scenes.raster import rasterise

_DOCS = Path(__file__).parents[1] / "docs"
_VIEW, _ZOOM = 11, 3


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
    options = parser.parse_args()
    picture_demo(options.runs / "demo" / "pet_peps")


if __name__ == "__main__":
    main()
