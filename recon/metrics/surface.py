"""Distances between a mesh and a reference, both in millimetres."""

import logging
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from recon.errors import InputError
from recon.geometry.cameras import Cameras
from recon.geometry.vectors import Points
from recon.metrics.align import SEARCH_POINTS, describe_similarity, find_similarity, refine_similarity
from recon.metrics.geometry import Geometry, OrientedPoints, sample
from recon.metrics.queries import MeshQueries, cloud_distances
from recon.metrics.settings import EvaluationSettings

_log = logging.getLogger(__name__)

_APART = 0.05  # of the reference's size: no reconstruction in the right frame is typically this far off


class MeshComparison:
    """A mesh beside its reference. With `cameras`, each surface counts only where they see it."""

    def __init__(
        self, mesh: Geometry, reference: Geometry, settings: EvaluationSettings, cameras: Cameras | None = None
    ) -> None:
        self._reference, self._settings, self._cameras = reference, settings, cameras
        self._to_reference = None if reference.is_cloud else MeshQueries(reference)
        self._mesh, self._to_mesh, self._alignment = mesh, MeshQueries(mesh), None
        if settings.align:
            points, targets = (sample(geometry, SEARCH_POINTS).points for geometry in (mesh, reference))
            self._alignment = find_similarity(self._to_mesh, points, targets)
            # The cameras are the mesh's, and go with it.
            self._cameras = None if cameras is None else cameras.transformed(self._alignment)
        self._targets = self._scored_samples(reference, self._to_reference, "reference")
        if self._alignment is not None:
            self._alignment = refine_similarity(self._to_mesh, self._targets.points, self._alignment)
            self._mesh = mesh.transformed(self._alignment)
            self._to_mesh = MeshQueries(self._mesh)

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
        typical = max(measured["accuracy_median"], measured["completeness_median"])
        if typical >= min(settings.cap_mm, _APART * self._reference.size):
            _log.warning(
                "The mesh (%.3g mm across) and the reference (%.3g mm) lie mostly apart, so the scores say little. %s",
                self._mesh.size,
                self._reference.size,
                "Check that both show the same object and little else."
                if settings.align
                else "If their frames or units differ, set evaluate.align=true.",
            )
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

    def _scored_samples(self, geometry: Geometry, surface: MeshQueries | None, name: str) -> OrientedPoints:
        samples = sample(geometry, self._settings.samples)
        samples = samples.select(self._is_scored(samples.points, surface))
        if not len(samples.points):
            raise InputError(
                f"None of the {name} is left to score: it lies below evaluate.table_mm or out of the cameras' sight. "
                "Check that it is in the case's world frame."
            )
        return samples
