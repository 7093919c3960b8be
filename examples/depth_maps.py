"""Renders a depth map for each photo of a run, and joins the maps into one coloured point cloud.

python examples/depth_maps.py CASE RUN_FOLDER OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import trimesh

import recon

SCALE = 0.5  # of the photos' width and height

case, folder, output = sys.argv[1:]
run = recon.open_run(case, folder)
Path(output).mkdir(parents=True)

points, colours = [], []
for index, refined in enumerate(run.cameras):
    camera = refined.resized(SCALE)
    picture = run.render(camera)
    np.save(Path(output, f"{index:03d}.npy"), picture.depth)  # along the camera's axis, and 0 off the object

    rows, columns = np.nonzero(picture.opacity > 0.99)
    points.append(camera.unproject(np.column_stack([columns, rows]), picture.depth[rows, columns]))
    colours.append(picture.colour[rows, columns])

cloud = trimesh.PointCloud(np.concatenate(points), np.concatenate(colours))
cloud.export(Path(output, "cloud.ply"))
print(f"{len(cloud.vertices):,} points, a median of {np.median(abs(run.distance(cloud.vertices))):.2g} off the surface")
