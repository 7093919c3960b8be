"""How a capture is loaded: the conf's `dataset` section."""

import math
from dataclasses import dataclass
from typing import Literal

from recon.errors import InputError, require_ranges

MOST_PHOTOS, FEWEST_PHOTOS = 2000, 3
Format = Literal["auto", "neus", "transforms", "colmap", "middlebury", "llff", "sdfstudio", "photos", "video"]
MaskMeaning = Literal["auto", "outline", "loose", "ignore"]
FINDING_SETTINGS = ("find_object", "use_segmenter", "segmenter_folder", "object_photo", "object_pixel", "mask_meaning")
PRIOR_SETTINGS = ("use_priors", "depth_unit_mm")


@dataclass(frozen=True)
class CaptureSettings:
    format: Format = "auto"  # which files to read; auto takes the first of these that the folder holds
    render_cameras_name: str = "cameras_sphere.npz"  # the NeuS layout's camera file; cameras.npz is tried next
    use_masks: bool = True  # false ignores mask files and alpha channels
    mask_object: Literal["auto", "white", "black"] = "auto"  # the object's colour in the masks
    check_cameras: bool = True  # stop where the cameras or masks contradict the photos
    photo_megapixels: float = 2.1  # larger photos are cropped to the object, then reduced to this
    total_megapixels: float = 250.0  # all photos together are reduced to this
    max_posed_photos: int = 150  # of photos without cameras, at most this many are used, evenly spread
    video_frames: int = 60  # how many sharp frames are taken from a video
    sphere: tuple[float, float, float, float] | None = None  # x, y, z and radius of the bounds, in the world frame
    sphere_scale: float = 1.0  # grows or shrinks the bounds, however they were found
    find_support: bool = True  # false looks for no table or wall, so that none is cut off
    support: tuple[float, float, float, float] | None = None  # a, b, c, d: the object is where ax + by + cz + d > 0
    up: tuple[float, float, float] | None = None  # the upward direction in the world frame
    millimetres_per_unit: float | None = None  # of the world frame: 1 for DTU, 1000 for Middlebury
    object_height_mm: float | None = None  # the object's measured height above its table, which gives the scale
    marker_ruler_mm: float = 100.0  # the measured length of the 100 mm ruler on the printed marker sheet
    find_object: bool = True  # without masks, outlines are found; false trains without any
    use_segmenter: bool = True  # false finds the outlines without the pretrained model, and never fetches it
    segmenter_folder: str | None = None  # holds config.json and model.safetensors of a SAM 2 model, instead of the hub
    object_photo: str | None = None  # the file name of a photo, which with object_pixel picks one of several objects
    object_pixel: tuple[int, int] | None = None  # x and y on the object in object_photo, from its top left corner
    mask_meaning: MaskMeaning = "auto"  # exact outlines, loose regions round the object, or black on pixels to ignore
    use_priors: bool = True  # false ignores maps of depth and normals
    depth_unit_mm: float | None = None  # of the depth maps' values: 1000 for metres; null goes by their format

    def __post_init__(self) -> None:
        positive = (
            "photo_megapixels total_megapixels sphere_scale millimetres_per_unit object_height_mm marker_ruler_mm"
        )
        for name in (*positive.split(), "depth_unit_mm"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"dataset.{name} is {value}. Give a number above 0.")
        if (self.object_photo is None) != (self.object_pixel is None):
            raise InputError("dataset.object_photo and dataset.object_pixel pick an object together. Give both.")
        counts = FEWEST_PHOTOS, MOST_PHOTOS
        require_ranges(self, "dataset", max_posed_photos=counts, video_frames=counts)
        require_ranges(self, "dataset", photo_megapixels=(0.001, math.inf), total_megapixels=(0.01, math.inf))
        for name, length in (("sphere", 4), ("support", 4), ("up", 3)):
            vector = getattr(self, name)
            if vector is None:
                continue
            if len(vector) != length or not all(map(math.isfinite, vector)):
                raise InputError(f"dataset.{name} is {list(vector)}. Give {length} finite numbers.")
            if name != "sphere" and not any(vector[:3]):
                raise InputError(f"dataset.{name} is {list(vector)}. Give a direction that is not zero.")
        if self.sphere is not None and self.sphere[3] <= 0:
            raise InputError(f"dataset.sphere is {list(self.sphere)}. Give a radius above 0 as its last number.")
