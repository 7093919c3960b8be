"""Finding and loading a run's case."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recon.capture.capture import Capture
from recon.capture.cases import find_case
from recon.capture.settings import FEWEST_PHOTOS
from recon.errors import InputError
from recon.experiment.folder import Folder
from recon.experiment.settings import RESULT_SECTIONS, Request, Settings, differing, settings_from
from recon.scenes.catalogue import SCENES
from recon.training.model import Model

log = logging.getLogger(__name__)


def case_name(case: str) -> str:
    path = Path(case).expanduser().absolute()
    path = path.resolve() if ".." in path.parts else path
    return path.stem if path.is_file() else path.name


@dataclass(frozen=True)
class Experiment:
    """A case, the settings for it, and the folder that they name."""

    case: str
    settings: Settings
    given: Capture | None = None  # stands in for the case's files

    def recalled(self, request: Request) -> "Experiment":
        """With the settings that the folder's run was given, wherever `request` names no others."""
        return replace(self, settings=request.settings(self.folder.recorded()))

    def changes(self) -> list[str]:
        """The settings that would give another result than those of the folder's run."""
        return differing(self.settings, settings_from(self.folder.recorded()), RESULT_SECTIONS)

    def finished(self) -> dict[str, Any] | None:
        """The summary, if the folder holds a finished run with these settings."""
        summary = self.folder.finished()
        return None if summary is None or self.changes() else summary

    @property
    def name(self) -> str:
        return case_name(self.case)

    @property
    def folder(self) -> Folder:
        return Folder(self.path(self.settings.general.base_exp_dir))

    def path(self, pattern: str) -> Path:
        return Path(pattern.replace("CASE_NAME", self.name)).expanduser()

    def source(self) -> Path:
        """The photos' folder or the video. A generated scene's is in the run's folder, and may not be there yet."""
        if (data_dir := self.settings.dataset.data_dir) and self.path(data_dir).exists():
            return self.path(data_dir)
        try:
            return find_case(self.case)
        except InputError:
            if self.case not in SCENES:
                raise
            return self.folder.root / "case"

    def check_places(self) -> None:
        """Before anything is written, so that a case that is not found leaves no folder."""
        if self.given is None and self.source().resolve() == self.folder.root.resolve():
            raise InputError(f"{self.folder.root} holds the photos, and is never written to. Change --base_exp_dir.")

    def capture(self) -> Capture:
        if self.given is not None:
            return self.given
        from recon.capture.load import load_capture

        source = self.source()
        if not source.exists():
            from recon.scenes.write import write_scene

            log.info("Generating the photos of %s in %s.", self.case, source)
            write_scene(SCENES[self.case], source)
        capture = load_capture(source, self.settings.dataset, self.folder.root)
        is_generated = self.case in SCENES and source == self.folder.root / "case"
        return replace(capture, millimetres_per_unit=capture.millimetres_per_unit or 1.0) if is_generated else capture

    def for_training(self, capture: Capture) -> Capture:
        held_out = self.settings.train.held_out(len(capture))
        if len(capture) - len(held_out) < FEWEST_PHOTOS:
            raise InputError(f"train.hold_out leaves fewer than {FEWEST_PHOTOS} photos to train on. Raise it.")
        return capture.select([view for view in range(len(capture)) if view not in held_out]) if held_out else capture

    def trained_views(self, capture: Capture, model: Model) -> list[int]:
        """Which of the capture's photos the model was trained on."""
        views = {name: view for view, name in enumerate(capture.names)}
        size = np.linalg.norm(capture.to_world[0, :3])
        if (
            not set(model.frame.names) <= set(views)
            or np.abs(capture.to_world - model.frame.to_world).max() > size / 1e4
        ):
            raise InputError(
                f"The checkpoint in {self.folder.root} was trained on other photos, bounds or dataset settings than "
                f"those of {self.case}. Restore them, or train again without --is_continue."
            )
        return [views[name] for name in model.frame.names]

    def as_trained(self, capture: Capture, model: Model) -> Capture:
        """The capture with the poses that training corrected."""
        views = self.trained_views(capture, model)
        corrected = model.rig.corrected(capture.cameras.select(views))
        rotations, centres = capture.cameras.rotations.copy(), capture.cameras.centres.copy()
        rotations[views], centres[views] = corrected.rotations, corrected.centres
        return replace(capture, cameras=replace(capture.cameras, rotations=rotations, centres=centres))
