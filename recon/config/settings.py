"""Every setting of a run, as the sections of a conf."""

import difflib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from recon.capture.settings import CaptureSettings
from recon.config.confs import CONF_DIR, DEFAULT_CONF, comma_advice
from recon.config.former import as_when_begun
from recon.errors import InputError
from recon.extensions import Extensions, with_code
from recon.fitting.settings import FitSettings
from recon.metrics.settings import EvaluationSettings
from recon.model.meshing import MeshSettings
from recon.model.model import ModelSettings
from recon.model.published import MARK, NEUS_CHOICES
from recon.printing.settings import ExportSettings
from recon.training.settings import TrainSettings

RESULT_SECTIONS = ("dataset", "model", "train", "mesh")  # the ones that shape mesh.ply
REMEMBERED_SECTIONS = (*RESULT_SECTIONS, "export", "evaluate")
PLACE_KEYS = ("dataset.data_dir", "dataset.segmenter_folder")  # where files lie, which changes no result
_FOLDER = "general.base_exp_dir"
_REFERENCES = ("evaluate.reference", "evaluate.dtu_dir")
_PATHS = (_FOLDER, "dataset.data_dir", "dataset.render_cameras_name", "dataset.segmenter_folder", *_REFERENCES)
# Either side of each excludes the other, so the one that is given later wins.
_RIVALS = (
    ({"export.height_mm"}, {"export.length_mm"}),
    ({"export.height_mm", "export.length_mm"}, {"export.scale", "export.measure"}),
    ({"evaluate.dtu_dir"}, {"evaluate.reference", "evaluate.align", "evaluate.seen_only", "evaluate.unit_mm"}),
)
# Each value only qualifies its key, and goes when that is given anew.
_COMPANIONS = {"export.crop": "export.crop_turn", "export.up": "export.front"}


@dataclass(frozen=True)
class GeneralSettings:
    base_exp_dir: str = "exp/CASE_NAME/pet_peps"  # the run's folder; the command puts the conf's name last
    recording: tuple[str, ...] = ()  # accepted from NeuS's confs, and unused: only the settings are recorded


@dataclass(frozen=True)
class DatasetSettings(CaptureSettings):
    data_dir: str = ""  # where the case is, with CASE_NAME for its name; tried first, unless --case is a path
    object_cameras_name: str = ""  # accepted from NeuS's confs, and unused: the bounds are render_cameras_name's


@dataclass(frozen=True)
class Settings:
    general: GeneralSettings = field(default_factory=GeneralSettings)
    dataset: DatasetSettings = field(default_factory=DatasetSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    mesh: MeshSettings = field(default_factory=MeshSettings)
    export: ExportSettings = field(default_factory=ExportSettings)
    evaluate: EvaluationSettings = field(default_factory=EvaluationSettings)
    fit: FitSettings = field(default_factory=FitSettings)


def entries_of(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for name in (part.name for part in fields(settings)):
        value = getattr(settings, name)
        yield from entries_of(value, f"{prefix}{name}.") if is_dataclass(value) else [(prefix + name, value)]


def conf_text(settings: Settings, names_only: bool = False) -> str:
    """A conf that gives these settings from the run's recording/ folder. It holds no absolute path.

    With `names_only` it is for reading, and tells nothing of the folders round the run either.
    """
    entries = shared_entries(settings, names_only)
    return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in entries.items())


def shared_entries(settings: Settings, names_only: bool) -> dict[str, Any]:
    """Returns the values that `conf_text` writes, by dotted key."""
    recording = (Path(settings.general.base_exp_dir).expanduser() / "recording").resolve()

    def shared(key: str, value: Any) -> Any:
        # A reference is looked up long after, and from any folder.
        if key not in _PATHS or not value or not (Path(value).is_absolute() or key in _REFERENCES):
            return value
        path = recording.parent if key == _FOLDER else Path(value).expanduser().absolute()
        if names_only or path.anchor != recording.anchor:
            return Path(value).name
        return f"{CONF_DIR}/{Path(os.path.relpath(path, recording)).as_posix()}"

    return {key: shared(key, value) for key, value in entries_of(settings)}


def overlaid(entries: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Both, less those of the first that the later ones exclude."""
    given = {key for key, value in later.items() if value}
    excluded = {key for pair in _RIVALS for one, other in (pair, pair[::-1]) if one & given for key in other}
    excluded |= {companion for key, companion in _COMPANIONS.items() if key in later}
    return {key: value for key, value in entries.items() if key not in excluded} | dict(later)


def differing(one: Settings, other: Settings, sections: tuple[str, ...]) -> list[str]:
    """The keys in those sections whose values differ."""
    pairs = zip(entries_of(one), entries_of(other), strict=True)
    return [key for (key, value), (_, theirs) in pairs if key.partition(".")[0] in sections and value != theirs]


def settings_from(entries: Mapping[str, Any]) -> Settings:
    """The defaults, with values replaced by dotted key. Text is converted to the key's type."""
    known = dict(entries_of(Settings()))
    if _is_true(entries.get(MARK)):
        entries = NEUS_CHOICES | dict(entries)
    tree: dict[str, Any] = {}
    for key, value in entries.items():
        if key not in known:
            raise InputError(f"{key} is not a setting. Did you mean {_nearest(key, list(known))}?")
        *sections, name = key.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[name] = str(value) if isinstance(value, Path) else value
    try:
        return TypeAdapter(Settings).validate_python(tree)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        advice = isinstance(value := entries.get(key), str) and comma_advice(value)
        raise InputError(f"{key} is {value!r}. {advice or first['msg']}.") from error


def _is_true(value: Any) -> bool:
    with suppress(ValidationError):
        return TypeAdapter(bool).validate_python(value)
    return False


@dataclass(frozen=True)
class Request:
    """What a user asked for, by dotted key. Each later layer wins, and a run's own settings go after the first."""

    defaults: Mapping[str, Any]  # from the conf that applies when none is named
    conf: Mapping[str, Any]
    overrides: Mapping[str, Any]
    extensions: Extensions  # the code that they name

    @classmethod
    def of(cls, conf: str | Path, entries: Mapping[str, Any], overrides: Mapping[str, Any]) -> "Request":
        """`entries` are `conf`'s."""
        folder = {"general.base_exp_dir": f"exp/CASE_NAME/{Path(conf).stem}"}
        (entries, in_conf), (overrides, given) = with_code(entries), with_code(overrides)
        own = {} if conf == DEFAULT_CONF else entries
        return cls(folder | entries, own, overrides, Extensions({**in_conf.code, **given.code}))

    def settings(self, recorded: Mapping[str, Any] | None = None) -> Settings:
        conf = as_when_begun(self.conf, recorded or {})
        return settings_from(overlaid({**self.defaults, **(recorded or {})}, overlaid(conf, self.overrides)))


def _nearest(key: str, known: list[str]) -> str:
    def likeness(other: str) -> float:
        pairs = (key, other), (key.rpartition(".")[2], other.rpartition(".")[2])
        return sum(difflib.SequenceMatcher(None, one.lower(), two).ratio() for one, two in pairs)

    best = max(known, key=likeness)
    # A name without its section may be in several.
    return best if "." in key else " or ".join(other for other in known if other.endswith(best[best.rindex(".") :]))
