"""Distances between a mesh and a reference, both in millimetres."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.metrics.align import describe_similarity, fit_similarity
from recon.metrics.geometry import Geometry, Points, Samples, sample
from recon.metrics.queries import MeshQueries, cloud_distances
from recon.metrics.settings import EvaluationSettings


class Comparison:
    """A mesh beside its reference. With `cameras`, each surface counts only where they see it."""

    def __init__(
        self, mesh: Geometry, reference: Geometry, settings: EvaluationSettings, cameras: Cameras | None = None
    ) -> None:
        self._reference, self._settings, self._cameras = reference, settings, cameras
        self._to_reference = None if reference.is_cloud else MeshQueries(reference)
        self._targets = self._scored_samples(reference, self._to_reference, "reference")
        self._alignment = None
        if settings.align:
            self._alignment = fit_similarity(MeshQueries(mesh), self._targets.points)
            mesh = mesh.transformed(self._alignment)
        self._mesh, self._to_mesh = mesh, MeshQueries(mesh)

    def scores(self) -> dict[str, Any]:
        settings = self._settings
        outward = self._errors(self._scored_samples(self._mesh, self._to_mesh, "mesh").points)
        outward = outward[~np.isnan(outward)]
        if not len(outward):
            raise InputError("The mesh lies only by unseen parts of the reference. Check that they share a frame.")
        nearest = self._to_mesh.nearest(self._targets.points)
        inward = np.minimum(nearest.distances, settings.cap_mm)
        precision, recall = np.mean(outward < settings.threshold_mm), np.mean(inward < settings.threshold_mm)
        measured = {
            "chamfer": (outward.mean() + inward.mean()) / 2,
            "accuracy": outward.mean(),
            "completeness": inward.mean(),
            "accuracy_median": np.median(outward),
            "completeness_median": np.median(inward),
            "threshold": settings.threshold_mm,
            "precision": precision,
            "recall": recall,
            "f_score": 2 * precision * recall / (precision + recall) if precision + recall else 0,
            "stray": np.mean(outward > settings.stray_mm),
        }
        if not self._reference.is_cloud:
            cosines = np.clip(np.vecdot(self._targets.normals, nearest.normals), -1, 1)
            measured["normal_deg"] = np.degrees(np.arccos(cosines)).mean()
        scores: dict[str, Any] = {name: float(value) for name, value in measured.items()}
        if self._alignment is not None:
            scores["alignment"] = describe_similarity(self._alignment, self._targets.points.mean(0))
        return scores

    def vertex_errors(self) -> Float[np.ndarray, " vertices"]:
        """Each of the mesh's vertices' distance to the reference; NaN where it is not scored."""
        vertices = self._mesh.vertices
        return np.where(self._is_scored(vertices, self._to_mesh), self._errors(vertices), np.nan)

    def _errors(self, points: Points) -> Float[np.ndarray, " points"]:
        """Capped distances to the reference; NaN where its nearest face was not seen, unless that is past the cap."""
        cap, seen = self._settings.cap_mm, self._reference.seen
        if self._to_reference is None:
            return np.minimum(cloud_distances(self._reference.vertices, points, cap), cap)
        nearest = self._to_reference.nearest(points)
        excused = False if seen is None else ~seen[nearest.faces] & (nearest.distances < cap)
        return np.where(excused, np.nan, np.minimum(nearest.distances, cap))

    def _is_scored(self, points: Points, surface: MeshQueries | None) -> Bool[np.ndarray, " points"]:
        scored = np.ones(len(points), bool)
        if self._reference.seen is not None:
            scored &= points[:, 2] > self._settings.table_mm
        if self._cameras is not None and surface is not None:
            scored &= surface.seen(points, self._cameras, self._settings.min_views)
        return scored

    def _scored_samples(self, geometry: Geometry, surface: MeshQueries | None, name: str) -> Samples:
        samples = sample(geometry, self._settings.samples)
        samples = samples.select(self._is_scored(samples.points, surface))
        if not len(samples.points):
            raise InputError(
                f"None of the {name} is left to score: it lies below evaluate.table_mm or out of the cameras' sight. "
                "Check that it is in the case's world frame."
            )
        return samples
