"""Finding and loading a run's case."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from recon.capture.capture import Capture
from recon.capture.cases import find_case, is_name
from recon.capture.remembered import FINDINGS_NAME
from recon.config.settings import PLACE_KEYS, RESULT_SECTIONS, Request, Settings, differing, overlaid, settings_from
from recon.errors import InputError
from recon.experiment.folder import Folder
from recon.extensions import Extensions
from recon.scenes.catalogue import SCENES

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
    extensions: Extensions = field(default_factory=Extensions)
    tinycudann: bool = False  # whether training reads its tables that way

    def recalled(self, request: Request) -> "Experiment":
        """With the settings that the folder's run was given, wherever `request` names no others.

        Edits that were saved on the page give way only to overrides, since a conf is named just to find the run.
        """
        request = replace(request, conf=overlaid(request.conf, self.folder.saved_edits()))
        return replace(self, settings=request.settings(self.folder.recorded()))

    def changed_settings(self, sections: tuple[str, ...] = RESULT_SECTIONS) -> list[str]:
        """Those that would give another result than the folder's run. Where the case lies does not."""
        keys = differing(self.settings, settings_from(self.folder.recorded()), sections)
        return [key for key in keys if key not in PLACE_KEYS]

    def changes(self) -> list[str]:
        return self.changed_settings() + ["input"] * self.has_other_input()

    def finished(self) -> dict[str, Any] | None:
        """The summary, if the folder holds a run on this input, with these settings, that needs no more steps."""
        summary = self.folder.finished()
        return None if summary is None or summary.get("cut_short") or self.changes() else summary

    @cached_property
    def fingerprint(self) -> str:
        """Of the input, after the name of its kind."""
        from recon.capture.identity import capture_fingerprint, case_fingerprint, priors_fingerprint

        if self.given is not None:
            return f"capture {capture_fingerprint(self.given)}"
        parts = (own(self._files(), self.settings.dataset) for own in (case_fingerprint, priors_fingerprint))
        return " ".join(["files", *filter(None, parts)])

    def has_other_input(self) -> bool:
        """Than the folder's run. A `Capture` cannot be compared with files, and is left to `trained_views`."""
        then = self.folder.recorded_fingerprint()
        return bool(then) and then.split()[0] == self.fingerprint.split()[0] and not self._is_as_recorded()

    def _is_as_recorded(self) -> bool:
        """A run from before priors were read has no fingerprint of them."""
        words = None if "dataset.use_priors" in self.folder.recorded() else 2
        return self.folder.recorded_fingerprint().split() == self.fingerprint.split()[:words]

    def has_same_files(self) -> bool:
        """As the folder's run. Only their fingerprint covers the cameras and the bounds."""
        return self.given is None and self._is_as_recorded()

    def check_input(self) -> None:
        if self.has_other_input():
            raise InputError(
                f"The run in {self.folder.root} was trained on other photos, masks, cameras or dataset settings than "
                f"those of {self.case}. Restore them, or start a new training run."
            )

    @property
    def name(self) -> str:
        return case_name(self.case)

    @property
    def folder(self) -> Folder:
        return Folder(self.path(self.settings.general.base_exp_dir), self.extensions)

    def path(self, pattern: str) -> Path:
        return Path(pattern.replace("CASE_NAME", self.name)).expanduser()

    def source(self) -> Path:
        """The photos' folder or the video. A generated scene's is in the run's folder, and may not be there yet."""
        if is_name(self.case) and (data_dir := self.settings.dataset.data_dir) and self.path(data_dir).exists():
            return self.path(data_dir)
        try:
            return find_case(self.case)
        except InputError:
            if self.case not in SCENES:
                raise
            return self.folder.root / "case"

    def check_places(self) -> None:
        """Before anything is written, so that a case that is not found leaves no folder."""
        if self.given is None and self.folder.root.resolve().is_relative_to(self.source().resolve()):
            raise InputError(
                f"The run's folder {self.folder.root} is within the case {self.source().resolve()}, which is never "
                "written to. Give a --base_exp_dir outside it."
            )

    def capture(self, with_photos: bool = True) -> Capture:
        """That of the folder's run. Its images may have no pixels, unless it is asked for `with_photos`."""
        self.check_places()
        self.folder.adopt()
        self.check_input()
        with self.cache() as cache:
            return self.load(cache, with_photos)

    def cache(self, is_new_run: bool = False) -> AbstractContextManager[Path]:
        """Where loading keeps what it finds: the run's folder, unless it would replace what another run found."""
        if self.has_other_input():
            return self.folder.trial_cache(is_copy=False)
        if is_new_run and self.folder.has_makeshift_findings():
            return self.folder.trial_cache(is_copy=True, without=FINDINGS_NAME)
        if self.folder.conf.is_file() and self.changed_settings(("dataset",)):
            return self.folder.trial_cache(is_copy=True)
        return nullcontext(self.folder.root)

    def load(self, cache: Path, with_photos: bool = True) -> Capture:
        if self.given is not None:
            return self.given
        from recon.loading.load import load_capture

        source = self._files()
        capture = load_capture(source, self.settings.dataset, cache, with_photos)
        is_generated = self.case in SCENES and source == self.folder.root / "case"
        return replace(capture, millimetres_per_unit=capture.millimetres_per_unit or 1.0) if is_generated else capture

    def _files(self) -> Path:
        """The source, generated if it is missing."""
        if not (source := self.source()).exists():
            from recon.scenes.write import write_scene

            log.info("Generating the photos of %s in %s.", self.case, source)
            write_scene(SCENES[self.case], source)
        return source
