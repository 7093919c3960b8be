"""The DTU benchmark's protocol (Jensen et al. 2014). Lengths are millimetres."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float
from scipy.io import loadmat
from scipy.spatial import KDTree

from recon.errors import InputError
from recon.geometry.vectors import Points
from recon.mesh.triangles import area_vectors
from recon.metrics.geometry import Geometry, read_geometry
from recon.metrics.queries import cloud_distances

_SPACING, _OUTLIER, _BOX_MARGINS = 0.2, 20.0, np.array([[-60], [120]])
_MOST_SAMPLES = 25_000_000  # a square metre of surface


@dataclass(frozen=True)
class DtuScan:
    cloud: Points
    observed: Bool[np.ndarray, "x y z"]  # voxels that the scanner could see; the first is centred on box[0]
    box: Float[np.ndarray, "2 3"]
    voxel: float
    plane: Float[np.ndarray, " 4"]  # positive above the table

    def in_box(self, points: Points) -> Bool[np.ndarray, " points"]:
        lower, upper = self.box + _BOX_MARGINS
        return ((points >= lower) & (points < upper)).all(1)

    def errors(self, points: Points) -> Float[np.ndarray, " points"]:
        """Distances to the cloud: NaN where the scanner could not see, and infinite for outliers."""
        voxels = np.rint((points - self.box[0]) / self.voxel).astype(int)
        scored = self.in_box(points) & ((voxels >= 0) & (voxels < self.observed.shape)).all(1)
        scored[scored] = self.observed[tuple(voxels[scored].T)]
        errors = np.full(len(points), np.nan)
        errors[scored] = cloud_distances(self.cloud, points[scored], _OUTLIER)
        return errors


def read_scan(folder: Path, scan: int) -> DtuScan:
    cloud = folder / "Points" / "stl" / f"stl{scan:03d}_total.ply"
    mask, plane = folder / "ObsMask" / f"ObsMask{scan}_10.mat", folder / "ObsMask" / f"Plane{scan}.mat"
    if missing := [str(path) for path in (cloud, mask, plane) if not path.is_file()]:
        raise InputError(
            f"The DTU protocol needs {', '.join(missing)}. Put the Points folder of DTU's Points.zip and the ObsMask "
            "folder of its SampleSet.zip (https://roboimagedata.compute.dtu.dk/?page_id=36) in evaluate.dtu_dir."
        )
    try:
        stored = loadmat(mask)
        observed, box = stored["ObsMask"].astype(bool), stored["BB"].astype(float).reshape(2, 3)
        voxel, table = float(stored["Res"].item()), loadmat(plane)["P"].astype(float).reshape(4)
    except Exception as error:  # loadmat has no one error type
        raise InputError(f"{mask} or {plane} is not DTU's own file ({error!r}). Download them again.") from error
    return DtuScan(read_geometry(cloud).vertices, observed, box, voxel, table)


def dtu_scores(mesh: Geometry, scan: DtuScan) -> dict[str, float]:
    samples = thin(lattice_samples(mesh, _SPACING), _SPACING)
    samples = samples[scan.in_box(samples)]
    outward = scan.errors(samples)
    inward = cloud_distances(samples, scan.cloud[scan.cloud @ scan.plane[:3] + scan.plane[3] > 0], _OUTLIER)
    if not (np.isfinite(outward).any() and np.isfinite(inward).any()):
        raise InputError(
            f"No observed part of the mesh is within {_OUTLIER:g} mm of DTU's cloud. "
            "Check evaluate.dtu_scan, and that the mesh is in the scan's world frame."
        )
    accuracy, completeness = (float(distances[np.isfinite(distances)].mean()) for distances in (outward, inward))
    return {"chamfer": (accuracy + completeness) / 2, "accuracy": accuracy, "completeness": completeness}


def lattice_samples(mesh: Geometry, spacing: float) -> Points:
    """The faces' corners, and in each face the centres of a lattice along two edges with cells of about `spacing`²."""
    areas = 2 * np.linalg.norm(area_vectors(mesh.vertices, mesh.faces), axis=1)
    if areas.sum() / 2 > _MOST_SAMPLES * spacing**2:
        raise InputError(
            f"The mesh has {areas.sum() / 2e6:.1f} m² of surface, too much to sample every {spacing} mm. "
            "Cull it by masks, or crop it to the object."
        )
    corners, areas = mesh.vertices[mesh.faces[areas > 0]], areas[areas > 0]
    edges = corners[:, 1:] - corners[:, :1]
    lengths = np.linalg.norm(edges, axis=2)
    cells = (lengths / (spacing * np.sqrt(lengths.prod(1) / areas))[:, None]).astype(int)
    # Faces with the same numbers of cells share their lattice.
    kinds = cells[:, 0] * (cells.max(initial=0) + 1) + cells[:, 1]
    order = np.argsort(kinds, kind="stable")
    samples = [mesh.vertices[np.unique(mesh.faces)]]
    for group in np.split(order, np.unique(kinds[order], return_index=True)[1])[1:]:
        shares = (np.indices(cells[group[0]]).reshape(2, -1).T + 0.5) / cells[group[0]]
        samples.append((corners[group, :1] + shares[shares.sum(1) < 1] @ edges[group]).reshape(-1, 3))
    return np.concatenate(samples)


def thin(points: Points, spacing: float) -> Points:
    """Taking the points in a fixed random order, those that have no point already kept within `spacing`."""
    rank = np.random.default_rng(0).permutation(len(points))
    pairs = KDTree(points, balanced_tree=False).query_pairs(spacing, output_type="ndarray").astype(np.int32)
    earlier, later = np.where(rank[pairs[:, :1]] < rank[pairs[:, 1:]], pairs, pairs[:, ::-1]).T
    keep = np.ones(len(points), bool)
    # Each round settles every point that waits on no earlier neighbour, which gives what a loop in order would.
    while len(earlier):
        waits = np.zeros(len(points), bool)
        waits[later] = True
        keep[later[~waits[earlier]]] = False
        unsettled = keep[earlier] & keep[later]
        earlier, later = earlier[unsettled], later[unsettled]
    return points[keep]
