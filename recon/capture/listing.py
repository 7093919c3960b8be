"""Finding files whatever their letter case, accents and separators, and passing over the stray ones."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from recon.capture.settings import FEWEST_PHOTOS, MOST_PHOTOS
from recon.capture.strays import textures_among, without_masks
from recon.errors import InputError

_IMAGE_KINDS = "jpg jpeg jpe jfif png tif tiff bmp webp heic heif hif avif jp2 ppm pgm pnm"
IMAGE_SUFFIXES = {f".{kind}" for kind in _IMAGE_KINDS.split()}
MASK_FOLDERS = ("mask", "masks")
_PHOTO_FOLDERS = ("image", "images", "rgb", "photos", "input", ".", "images_2", "images_4", "images_8")


def folded(name: str) -> str:
    """macOS and Windows treat names that differ only in case, or in how accents are encoded, as one."""
    return unicodedata.normalize("NFC", name).casefold()


def natural_key(path: Path) -> list[int | str]:
    """Sorts 2.png before 10.png."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", folded(str(path))))]


def entries(folder: Path | None) -> list[Path]:
    """What a folder holds, in plain string order and without hidden files."""
    if folder is None or not folder.is_dir():
        return []
    try:
        return sorted((path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))), key=str)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}. Check its permissions.") from error


def child(folder: Path, *names: str) -> Path | None:
    """The first of `names` that the folder holds."""
    held = {folded(path.name): path for path in entries(folder)} | {".": folder}
    return next((held[folded(name)] for name in names if folded(name) in held), None)


def images_in(folder: Path | None) -> list[Path]:
    textures = textures_among(held := entries(folder))
    return [path for path in held if path.suffix.lower() in IMAGE_SUFFIXES and not (path in textures or path.is_dir())]


def photos_in(folder: Path | None) -> list[Path]:
    images = images_in(folder)
    return without_masks(images) or images


def photos_in_subfolders(folder: Path | None) -> list[Path]:
    return [photo for inner in entries(folder) if folded(inner.name) not in MASK_FOLDERS for photo in photos_in(inner)]


def list_photos(case: Path) -> list[Path]:
    """A case's photos in plain string order: those of its usual photo folder, or else of all its subfolders.

    A picture or two, such as a cover, do not hide a set that lies deeper.
    """
    few: list[Path] = []
    for name in _PHOTO_FOLDERS:
        photos = photos_in(folder := child(case, name))
        if name != "." and not photos:
            photos = photos_in_subfolders(folder)
        if len(photos) >= FEWEST_PHOTOS:
            return photos
        few = few or photos
    return max(few, photos_in_subfolders(case), key=len)


def shared_folder(paths: list[Path]) -> Path:
    return Path(os.path.commonpath([path.absolute().parent for path in paths]))


def short_names(paths: list[Path]) -> dict[str, Path]:
    """The paths by their names below the folder that they share."""
    root = shared_folder(paths)
    return {path.absolute().relative_to(root).as_posix(): path for path in paths}


def distinct_stems(names: Sequence[str]) -> list[str]:
    """Returns each photo's name without its suffix, or with it where two would be alike."""
    stems = [name.removesuffix(Path(name).suffix) for name in names]
    uses = Counter(map(folded, stems))
    return [stem if uses[folded(stem)] == 1 else name for name, stem in zip(names, stems, strict=True)]


def check_spelling(name: Path | str) -> None:
    """OpenCV and COLMAP crash on names that are not Unicode, as old archives leave them on Linux."""
    if (legible := str(name).encode(errors="replace").decode()) != str(name):
        raise InputError(f"The name {legible} holds a letter that is not UTF-8. Rename it.")


def check_count(count: int, source: Path) -> None:
    if count < FEWEST_PHOTOS:
        raise InputError(
            f"{source} gives {count} usable photos, and at least {FEWEST_PHOTOS} are needed. "
            "Take 30 to 60 from all round the object."
        )
    if count > MOST_PHOTOS:
        raise InputError(f"{source} gives {count} photos, and the limit is {MOST_PHOTOS}. Keep an even selection.")


def some_of(names: Iterable[object]) -> str:
    listed = [str(name) for name in names]
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")


def _loosely(name: str) -> str:
    """Tools replace or escape the spaces and brackets of a name. No file's own name holds a slash."""
    return "/" + "/".join(re.findall(r"[^\W_]+", folded(unquote(name))))


class ImageFinder:
    """Finds the images that a camera file names, perhaps on another system or before they were moved or converted."""

    def __init__(self, case: Path) -> None:
        self._bases = [case, *filter(None, (child(case, name) for name in _PHOTO_FOLDERS))]
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, name: str) -> Path | None:
        parts = PureWindowsPath(name.strip()).parts
        for start in range(len(parts)):
            for base in self._bases:
                found = self.below(base, parts[start:])
                if found:
                    return found
        return None

    def below(self, place: Path, parts: tuple[str, ...]) -> Path | None:
        for index, part in enumerate(parts):
            held = self._listing(place)
            spellings = [part, folded(part)] + [folded(Path(part).stem)] * (index == len(parts) - 1)
            spellings += [_loosely(spelling) for spelling in spellings]
            found = next((held[spelling] for spelling in spellings if spelling in held), None)
            if found is None:
                return None
            place = found
        return place if place.suffix.lower() in IMAGE_SUFFIXES else None

    def _listing(self, folder: Path) -> dict[str, Path]:
        if folder not in self._listings:
            held = entries(folder)
            stems = {folded(path.stem): path for path in held if path.suffix.lower() in IMAGE_SUFFIXES}
            names = {spelling: path for path in held for spelling in (folded(path.name), path.name)}
            alike: dict[str, set[Path]] = {}
            for spelling, path in (stems | names).items():
                alike.setdefault(_loosely(spelling), set()).add(path)
            loose = {spelling: paths.pop() for spelling, paths in alike.items() if len(paths) == 1}
            self._listings[folder] = loose | stems | names | {"..": folder / ".."}
        return self._listings[folder]
