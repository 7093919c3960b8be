"""From a device's colours to sRGB: ICC profiles through Little CMS, and video's signals through OpenColorIO."""

from functools import cache
from typing import Any

import cv2
import imagecodecs
import numpy as np
from jaxtyping import Float, UInt8, UInt16

Rgb = UInt8[np.ndarray, "height width 3"]
DeepRgb = UInt16[np.ndarray, "height width 3"]

_PROBES = np.stack(np.meshgrid(*[np.arange(0, 256, 51, dtype=np.uint8)] * 3), -1).reshape(1, -1, 3)
# By the code points of ITU-T H.273, which videos and HEIF share.
_LINEAR_SPACES = {9: "Linear Rec.2020", 12: "Linear P3-D65"}
_PQ, _HLG = 16, 18
_LINEAR_SRGB, _SRGB = "Linear Rec.709 (sRGB)", "sRGB Encoded Rec.709 (sRGB)"
_WHITE_NITS, _HLG_PEAK_NITS, _HLG_GAMMA = 203, 1000, 1.2  # of paper, and of HLG's reference display
_KNEE = 0.6  # of white; what is brighter is compressed, not clipped


def from_profile(pixels: Rgb | DeepRgb, profile: bytes) -> Rgb:
    srgb, intent = imagecodecs.cms_profile("srgb"), imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC
    return imagecodecs.cms_transform(
        pixels, profile, srgb, colorspace="rgb", outcolorspace="rgb", outdtype=np.uint8, intent=intent
    )


@cache
def changes_colours(profile: bytes) -> bool:
    """sRGB has many profiles, under any name. Like a viewer, this passes over one that is damaged or not for RGB."""
    try:
        return bool(cv2.absdiff(from_profile(_PROBES, profile), _PROBES).max() > 2)
    except imagecodecs.CmsError:
        return False


def is_wide(primaries: int, transfer: int) -> bool:
    """Whether a signal has a wider gamut or range than sRGB."""
    return primaries in _LINEAR_SPACES or transfer in (_PQ, _HLG)


def from_signal(signal: Float[np.ndarray, "height width 3"], primaries: int, transfer: int) -> Rgb:
    """`signal` runs from 0 to 1."""
    light = np.array(signal, np.float32, order="C")
    to_light, to_srgb = _processors(primaries, transfer)
    to_light.applyRGB(light)
    if transfer in (_PQ, _HLG):
        peak = light.max(axis=2, keepdims=True).clip(_KNEE)
        excess = (peak - _KNEE) / (1 - _KNEE)
        light *= (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak
    to_srgb.applyRGB(light)
    return cv2.convertScaleAbs(light.clip(0, 1), alpha=255)


@cache
def _processors(primaries: int, transfer: int) -> tuple[Any, Any]:
    """To linear sRGB in which white paper is 1, and from there to sRGB."""
    import PyOpenColorIO as ocio

    def gain(factor: float) -> Any:
        return ocio.MatrixTransform.Scale([factor] * 3 + [1])

    if transfer == _HLG:  # its curve ends at 3
        gamma = ocio.ExponentTransform([_HLG_GAMMA] * 3 + [1])
        steps = [ocio.BuiltinTransform("CURVE - HLG-OETF-INVERSE"), gain(1 / 3), gamma]
        steps.append(gain(_HLG_PEAK_NITS / _WHITE_NITS))
    elif transfer == _PQ:  # in units of 100 nits
        steps = [ocio.BuiltinTransform("CURVE - ST-2084_to_LINEAR"), gain(100 / _WHITE_NITS)]
    else:
        steps = [ocio.ColorSpaceTransform(_SRGB, _LINEAR_SRGB)]
    steps.append(ocio.ColorSpaceTransform(_LINEAR_SPACES.get(primaries, _LINEAR_SRGB), _LINEAR_SRGB))
    config = ocio.Config.CreateFromBuiltinConfig("cg-config-v2.2.0_aces-v1.3_ocio-v2.4")
    to_light, to_srgb = config.getProcessor(ocio.GroupTransform(steps)), config.getProcessor(_LINEAR_SRGB, _SRGB)
    return to_light.getDefaultCPUProcessor(), to_srgb.getDefaultCPUProcessor()
