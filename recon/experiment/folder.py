"""The experiment folder: where each file goes, and who may write to it."""

import json
import logging
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from filelock import FileLock, Timeout

from recon.capture.remembered import CACHE_NAMES, FINDINGS_NAME, MARKER, adopt
from recon.config.confs import read_conf
from recon.config.settings import REMEMBERED_SECTIONS, Settings, entries_of
from recon.errors import InputError
from recon.extensions import Extensions
from recon.files import partial_files
from recon.model.checkpoint import Checkpoint, DamagedCheckpointError, load_checkpoint, save_checkpoint
from recon.model.migrations import recorded_choices

log = logging.getLogger(__name__)

# In the order in which they are set aside, so that a kill half-way leaves neither a finished nor a resumable run.
_RESULT_FILES: tuple[str, ...] = ("summary.json", "mesh.ply", "print.3mf", "print.json", "report.html")
_RESULT_FILES += ("evaluation.json", "errors.ply", "held_out")  # further training outdates these renders too
_RESULT_FOLDERS = ("checkpoints", "meshes", "previews", "validations_fine", "normals", "render", "recording", "logs")
_KEPT_CHECKPOINTS = 2
_NO_RUN = "Train first, or give the run's --conf or --base_exp_dir."


def _step_of(checkpoint: Path) -> int:
    return int(checkpoint.stem.removeprefix("ckpt_"))


@lru_cache
def _result_entries(conf: Path, _content: bytes) -> dict[str, Any]:
    """Remembered while the content lasts, since parsing takes a third of a second."""
    known = {key for key, _ in entries_of(Settings()) if key.partition(".")[0] in REMEMBERED_SECTIONS}
    return {key: value for key, value in recorded_choices(read_conf(conf)).items() if key in known}


@dataclass(frozen=True)
class Folder:
    root: Path
    extensions: Extensions = field(default_factory=Extensions)  # that its checkpoints may need

    @property
    def mesh(self) -> Path:
        return self.root / "mesh.ply"

    @property
    def conf(self) -> Path:
        return self.root / "recording" / "config.conf"

    @property
    def fingerprint(self) -> Path:
        return self.root / "recording" / "input.txt"

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"

    @property
    def report(self) -> Path:
        return self.root / "report.html"

    @property
    def edits(self) -> Path:
        return self.root / "edits.conf"

    def numbered_mesh(self, step: int, preview: bool = False, variant: str = "") -> Path:
        return self.root / ("previews" if preview else "meshes") / f"{step:08d}{variant}.ply"

    def result(self) -> Path:
        """mesh.ply, which must exist."""
        if not self.mesh.is_file():
            remedy = "The run is unfinished: go on with --is_continue." if self.checkpoints() else _NO_RUN
            raise InputError(f"{self.mesh} does not exist. {remedy}")
        if failure := (self.finished() or {}).get("failure"):
            log.warning("%s is from a run that failed. %s", self.mesh, failure)
        return self.mesh

    def finished(self) -> dict[str, Any] | None:
        """The summary, which a run writes last."""
        try:
            return json.loads(self.summary.read_bytes()) if self.mesh.is_file() else None
        except OSError, ValueError:
            return None

    def recorded(self) -> dict[str, Any]:
        """The settings that the run was given, by dotted key, less any that this version no longer has."""
        return dict(_result_entries(self.conf, self.conf.read_bytes())) if self.conf.is_file() else {}

    def saved_edits(self) -> dict[str, Any]:
        """The `export` settings that the page has saved, by dotted key."""
        entries = read_conf(self.edits) if self.edits.is_file() else {}
        if others := [key for key in entries if not key.startswith("export.")]:
            raise InputError(f"{self.edits} holds {others[0]}, but is only for keys of export. Take it out.")
        return entries

    def recorded_fingerprint(self) -> str:
        return self.fingerprint.read_text(errors="replace").strip() if self.fingerprint.is_file() else ""

    def has_makeshift_findings(self) -> bool:
        """Whether a new run should look for the object again."""
        from recon.finding.findings import read_findings

        findings = read_findings(self.root / FINDINGS_NAME)
        return findings is not None and not findings.is_final

    def adopt(self) -> None:
        """Refuses a folder that is not a run's, if a run would replace or move anything in it."""
        names = (*CACHE_NAMES, *_RESULT_FILES, *_RESULT_FOLDERS, self.edits.name, "earlier")
        # A copy of a run may lack the hidden marker.
        adopt(self.root, () if self.conf.is_file() else names)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps other runs out. The system releases the lock when a process dies."""
        lock = FileLock(self.root / ".lock", timeout=0)
        try:
            self.adopt()
            lock.acquire()
        except Timeout as error:
            raise InputError(f"Another run is using {self.root}. Wait, or choose another --base_exp_dir.") from error
        except OSError as error:
            raise InputError(f"{self.root} cannot be written: {error}. Choose another --base_exp_dir.") from error
        try:
            for name in (".", *_RESULT_FOLDERS):
                for left_by_a_killed_run in partial_files(self.root / name):
                    left_by_a_killed_run.unlink()
            for scratch in (*self.root.glob(".input.*/"), *self.root.glob(".fit.*/")):
                shutil.rmtree(scratch)
            yield
        finally:
            lock.release()

    def set_aside_run(self, more: Iterable[str] = ()) -> None:
        """Moves all that an earlier run left, and whatever has one of `more` names, to earlier/N."""
        names = dict.fromkeys([*_RESULT_FILES, self.edits.name, *more, *_RESULT_FOLDERS])
        self.set_aside(self.root / name for name in names)

    @contextmanager
    def trial_cache(self, is_copy: bool, without: str = "") -> Iterator[Path]:
        """Empty, or a copy of what loading has found here. Loading into it leaves the run as it is."""
        with TemporaryDirectory(prefix=".input.", dir=self.root) as scratch:
            adopt(cache := Path(scratch), ())
            names = set(CACHE_NAMES) - {without}
            for path in (self.root / name for name in names if is_copy and (self.root / name).exists()):
                (shutil.copytree if path.is_dir() else shutil.copy)(path, cache / path.name)
            yield cache

    def take_cache(self, cache: Path, set_aside: Callable[[Iterable[str]], None]) -> None:
        """Keeps a trial's findings, once `set_aside` has moved the earlier ones with the results that they led to."""
        found = [path for path in cache.iterdir() if path.name != MARKER]
        # The earlier video's frames stay unless they are replaced, since they may be the new input.
        set_aside([*(name for name in CACHE_NAMES if name != "frames"), *(path.name for path in found)])
        for path in found:
            path.rename(self.root / path.name)

    def set_aside_after(self, step: int, more: Iterable[str] = ()) -> None:
        """Moves what going on from `step` would overwrite or contradict, and `more`, to earlier/N."""
        later = [path for path in self.checkpoints() if _step_of(path) > step]
        meshes = [path for path in (self.root / "meshes").glob("*.ply") if path >= self.numbered_mesh(step)]
        self.set_aside([*(self.root / name for name in dict.fromkeys([*_RESULT_FILES, *more])), *later, *meshes])

    def set_aside(self, paths: Iterable[Path]) -> None:
        """Moves those that exist to earlier/N."""
        if not (results := [path for path in paths if path.exists()]):
            return
        taken = [int(path.name) for path in (self.root / "earlier").glob("*") if path.name.isdecimal()]
        target = self.root / "earlier" / str(max(taken, default=0) + 1)
        for path in results:
            moved = target / path.relative_to(self.root)
            moved.parent.mkdir(parents=True, exist_ok=True)
            path.rename(moved)
        log.info("The earlier run's results are now in %s.", target)

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        found = [path for path in (self.root / "checkpoints").glob("ckpt_*.pth") if path.stem[5:].isdecimal()]
        return sorted(found, key=_step_of, reverse=True)

    def save(self, checkpoint: Checkpoint) -> None:
        """Keeps it and the one before."""
        path = self.root / "checkpoints" / f"ckpt_{checkpoint.training['step']:06d}.pth"
        save_checkpoint(checkpoint, path)
        for old in self.checkpoints()[_KEPT_CHECKPOINTS:]:
            old.unlink()

    def checkpoint_named(self, name: str) -> Path:
        """One of the run's own, or else any file."""
        for path in (self.root / "checkpoints" / name, Path(name)):
            if path.is_file():
                return path
        stored = ", ".join(path.name for path in self.checkpoints()) or "none"
        raise InputError(f"{self.root / 'checkpoints' / name} does not exist. The checkpoints there: {stored}.")

    def owns(self, checkpoint_name: str) -> bool:
        return any(map(self.checkpoint_named(checkpoint_name).samefile, self.checkpoints()))

    def newest(self, device: torch.device | str = "cpu") -> Checkpoint | None:
        """The newest checkpoint that is whole."""
        for path in self.checkpoints():
            try:
                return load_checkpoint(path, device, self.extensions)
            except DamagedCheckpointError:
                log.warning("Passing over %s, which is damaged.", path)
        return None

    def load(self, device: torch.device | str = "cpu", name: str | None = None) -> Checkpoint:
        """The named checkpoint, or else the newest that is whole."""
        if name is not None:
            return load_checkpoint(self.checkpoint_named(name), device, self.extensions)
        if (checkpoint := self.newest(device)) is None:
            raise InputError(f"{self.root} holds no usable checkpoint. {_NO_RUN}")
        return checkpoint
