"""Normalised cross-correlation of a patch with its images in other photos, through the homography of a plane.

A plane is (w, dw/du, dw/dv): its inverse depth at the patch's centre pixel p, and the slopes of that. With a pair of
cameras given as [A | e], the pixel p + d appears in the other photo at A (p + d, 1) + e (w + d . slopes).
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int
from numba import prange
from numpy import float32, ndarray
from torch import Tensor

from recon.kernels.compile import add, cuda, kernel, routine, thread
from recon.kernels.launch import has_kernels, launch
from recon.kernels.simd import LANES, WIDTH, clamp, floor, load, pixel_pairs, prefetch, splat, store, total

GREY_STEPS = 128  # stored values for one 8-bit level, so that the coarse levels keep faint shading
_BLOCK = 64
_SCRATCH_ROWS, _MOST_PIXELS = 5, 64
_SCRATCH = _SCRATCH_ROWS * _MOST_PIXELS
_ONE = float32(1)


class Pyramid(NamedTuple):
    """Grey photos at halved sizes: full-size pixel p is at p / 2^level."""

    pixels: Any  # int16, flat
    layout: Any  # int64 [levels, views, 3]: where the image starts, its width and its height


class Patches(NamedTuple):
    views: Int[Tensor, " n"]
    centres: Float[Tensor, "n 2"]  # in full-size pixels
    levels: Int[Tensor, " n"]
    slots: Int[Tensor, "n k"]  # which of the view's neighbours to compare with; negative for none


class Matching(NamedTuple):
    neighbours: Int[Tensor, "views slots"]
    offsets: Float[Tensor, "2 pixels"]  # the patch's shape in pixels of its level; a multiple of eight of them
    noise: float  # a variance in grey levels, added to the patches' own so that blank ones score 0


def _sample_twin(pyramid: Pyramid, levels: Tensor, views: Tensor, x: Tensor, y: Tensor) -> Tensor:
    start, width, height = pyramid.layout[levels, views][..., None, :].unbind(-1)
    x, y = x.nan_to_num().clamp(min=0).minimum(width - 1.001), y.nan_to_num().clamp(min=0).minimum(height - 1.001)
    at = start + y.long() * width + x.long()
    a, b, c, d = (pyramid.pixels[at + step].to(x.dtype) for step in (0, 1, width, width + 1))
    return a.lerp(b, x.frac()).lerp(c.lerp(d, x.frac()), y.frac()) / GREY_STEPS


def correlate_twin(
    pyramid: Pyramid, how: Matching, patches: Patches, planes: Float[Tensor, "n 3"], pairs: Float[Tensor, "v s 3 4"]
) -> Float[Tensor, "n k"]:
    """Each patch's correlation in each slot (0 where there is none, or it leaves the photo)."""
    views, centres, levels, slots = patches
    size = (2.0**levels)[:, None, None]
    steps = how.offsets * size
    pixels = centres[:, :, None] + steps
    own = _sample_twin(pyramid, levels, views, *(pixels / size).unbind(1))
    own = own - own.mean(1, keepdim=True)
    inverse_depth = planes[:, :1, None] + planes[:, None, 1:] @ steps
    rays = torch.cat([pixels, torch.ones_like(inverse_depth), inverse_depth], 1)
    warped = pairs[views[:, None], slots] @ rays[:, None]
    x, y = (warped[:, :, :2] / warped[:, :, 2:] / size[..., None]).unbind(2)
    sources = how.neighbours[views[:, None], slots]
    other = _sample_twin(pyramid, levels[:, None], sources, x, y)
    other = other - other.mean(2, keepdim=True)
    variance = own.square().mean(1)
    spread = ((variance[:, None] + how.noise) * (other.square().mean(2) + how.noise)).sqrt()
    _, width, height = pyramid.layout[levels[:, None], sources].unbind(-1)
    x, y = x[..., 0], y[..., 0]
    inside = (slots >= 0) & (warped[:, :, 2, 0] > 0) & (x > 1) & (y > 1) & (x < width - 2) & (y < height - 2)
    return torch.where(inside, (own[:, None] * other).mean(2) / spread, 0)


@routine
def _sample(pixels: ndarray, start: int, width: int, height: int, x: Any, y: Any) -> Any:
    """Grey levels and their slopes along x and y."""
    x, y = clamp(x, 0, width - 1.001), clamp(y, 0, height - 1.001)
    column, row = floor(x), floor(y)
    a, b = pixel_pairs(pixels, start, row * width + column)
    c, d = pixel_pairs(pixels, start + width, row * width + column)
    u, v, unit = x - column, y - row, 1 / GREY_STEPS
    top, bottom = a + (b - a) * u, c + (d - c) * u
    return (top + (bottom - top) * v) * unit, (b - a + (d - c - b + a) * v) * unit, (bottom - top) * unit


@routine
def _columns(
    pairs: ndarray, view: int, slot: int, row: int, x: Any, y: Any, planes: ndarray, patch: int, size: Any
) -> Any:
    """One row of the homography from a patch's offsets: its value at the centre, and its steps along u and v."""
    a, b, c, e = (
        pairs[view, slot, row, 0],
        pairs[view, slot, row, 1],
        pairs[view, slot, row, 2],
        pairs[view, slot, row, 3],
    )
    return (
        a * x + b * y + c + e * planes[patch, 0],
        (a + e * planes[patch, 1]) * size,
        (b + e * planes[patch, 2]) * size,
    )


@routine
def _correlate_patch(
    images: Any, how: Any, patches: Any, geometry: Any, out: Any, scratch: ndarray, patch: int
) -> None:
    (pixels, layout), (neighbours, offsets, noise), (views, centres, levels, slots) = images, how, patches
    (planes, pairs), (scores, slopes) = geometry, out
    count, view, level = offsets.shape[1], views[patch], levels[patch]
    size, share = float32(1 << level), _ONE / float32(count)
    x0, y0 = centres[patch, 0], centres[patch, 1]
    start, width, height = layout[level, view, 0], layout[level, view, 1], layout[level, view, 2]
    zero = sums = squares = splat(0, LANES)
    for at in range(0, count, WIDTH):
        x, y = load(offsets, at, LANES) + x0 / size, load(offsets, count + at, LANES) + y0 / size
        own = _sample(pixels, start, width, height, x, y)[0]
        store(scratch, at, own)
        sums += own
    own_mean = total(sums) * share
    for at in range(0, count, WIDTH):
        own = load(scratch, at, LANES) - own_mean
        store(scratch, at, own)
        squares += own * own
    own_variance = total(squares) * share + noise

    for k in range(slots.shape[1]):
        scores[patch, k], slot = 0, slots[patch, k]
        if slot < 0:
            continue
        source = neighbours[view, slot]
        start, width, height = layout[level, source, 0], layout[level, source, 1], layout[level, source, 2]
        hx = _columns(pairs, view, slot, 0, x0, y0, planes, patch, size)
        hy = _columns(pairs, view, slot, 1, x0, y0, planes, patch, size)
        hz = _columns(pairs, view, slot, 2, x0, y0, planes, patch, size)
        far = hz[0] * size
        if not (far > 0 and far < hx[0] < (width - 2) * far and far < hy[0] < (height - 2) * far):
            continue
        sums = squares = products = zero
        for at in range(0, count, WIDTH):
            u, v = load(offsets, at, LANES), load(offsets, count + at, LANES)
            shrink = (_ONE / size) / (hz[0] + u * hz[1] + v * hz[2])
            x, y = (hx[0] + u * hx[1] + v * hx[2]) * shrink, (hy[0] + u * hy[1] + v * hy[2]) * shrink
            other, along_x, along_y = _sample(pixels, start, width, height, x, y)
            other -= own_mean  # keeps the sum of squares small enough for float32
            sums, squares, products = sums + other, squares + other * other, products + other * load(scratch, at, LANES)
            store(scratch, count + at, other)
            store(scratch, 2 * count + at, along_x * shrink)
            store(scratch, 3 * count + at, along_y * shrink)
            store(scratch, 4 * count + at, (along_x * x + along_y * y) * shrink * -size)
        mean = total(sums) * share
        variance = max(total(squares) * share - mean * mean, float32(0)) + noise
        scale = _ONE / math.sqrt(own_variance * variance)
        score = scores[patch, k] = total(products) * share * scale
        if not len(slopes):
            continue
        for row in range(3):
            centre = along_u = along_v = zero
            for at in range(0, count, WIDTH):
                pull = load(scratch, at, LANES) * scale - (load(scratch, count + at, LANES) - mean) * (score / variance)
                pull *= load(scratch, (2 + row) * count + at, LANES)
                centre += pull
                along_u += pull * load(offsets, at, LANES)
                along_v += pull * load(offsets, count + at, LANES)
            slopes[patch, k, row, 0] = total(centre) * share
            slopes[patch, k, row, 1] = total(along_u) * share * size
            slopes[patch, k, row, 2] = total(along_v) * share * size


@routine
def _expect_rows(images: Any, level: int, view: int, x: Any, y: Any) -> None:
    start, width = images[1][level, view, 0], images[1][level, view, 1]
    for row in range(-2, 4):
        prefetch(images[0], start + ((int(y) >> level) + row) * width + (int(x) >> level))


@routine
def _expect(images: Any, neighbours: ndarray, patches: Any, geometry: Any, patch: int) -> None:
    """Training's patches are far apart, and waiting for memory would take most of the time."""
    (views, centres, levels, slots), (planes, pairs) = patches, geometry
    view, x, y = views[patch], centres[patch, 0], centres[patch, 1]
    _expect_rows(images, levels[patch], view, x, y)
    for k in range(slots.shape[1]):
        slot = slots[patch, k]
        if slot >= 0:
            u = _columns(pairs, view, slot, 0, x, y, planes, patch, _ONE)[0]
            v = _columns(pairs, view, slot, 1, x, y, planes, patch, _ONE)[0]
            w = _columns(pairs, view, slot, 2, x, y, planes, patch, _ONE)[0]
            _expect_rows(images, levels[patch], neighbours[view, slot], u / w, v / w)


@kernel
def _correlate(images: Any, how: Any, patches: Any, geometry: Any, out: Any) -> None:
    count = len(patches[0])
    for block in prange((count + _BLOCK - 1) // _BLOCK):
        scratch = np.empty(_SCRATCH, float32)
        for patch in range(block * _BLOCK, min((block + 1) * _BLOCK, count)):
            if len(out[1]) and patch + 1 < count:
                _expect(images, how[0], patches, geometry, patch + 1)
            _correlate_patch(images, how, patches, geometry, out, scratch, patch)


def _correlate_thread(images: Any, how: Any, patches: Any, geometry: Any, out: Any) -> None:
    scratch = cuda.local.array(_SCRATCH, float32)
    if thread() < len(patches[0]):
        _correlate_patch(images, how, patches, geometry, out, scratch, thread())


@routine
def _pull_patch(
    patches: Any, geometry: Any, slopes: ndarray, upstream: ndarray, out: Any, copy: int, patch: int
) -> None:
    """The chain rule from the homographies' columns to the patch's plane and one copy of the pairs."""
    (views, centres, _, slots), (planes, pairs), (to_planes, to_pairs) = patches, geometry, out
    for k in range(slots.shape[1]):
        view, slot = views[patch], slots[patch, k]
        for row in range(3 if slot >= 0 else 0):
            for column in range(3):
                pull = slopes[patch, k, row, column] * upstream[patch, k]
                to_planes[patch, column] += pull * pairs[view, slot, row, 3]
                add(to_pairs, (copy, view, slot, row, 3), pull * planes[patch, column])
                add(to_pairs, (copy, view, slot, row, (column + 2) % 3), pull)
            pull = slopes[patch, k, row, 0] * upstream[patch, k]
            add(to_pairs, (copy, view, slot, row, 0), pull * centres[patch, 0])
            add(to_pairs, (copy, view, slot, row, 1), pull * centres[patch, 1])


@kernel
def _pull_back(patches: Any, geometry: Any, slopes: ndarray, upstream: ndarray, out: Any) -> None:
    count, copies = len(upstream), len(out[1])
    for copy in prange(copies):
        for patch in range(copy * count // copies, (copy + 1) * count // copies):
            _pull_patch(patches, geometry, slopes, upstream, out, np.intp(copy), patch)


def _pull_back_thread(patches: Any, geometry: Any, slopes: ndarray, upstream: ndarray, out: Any) -> None:
    if thread() < len(upstream):
        _pull_patch(patches, geometry, slopes, upstream, out, thread() % len(out[1]), thread())


class _Correlate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pyramid: Pyramid, how: Matching, patches: Patches, planes: Tensor, pairs: Tensor) -> Any:
        scores = planes.new_empty(patches.slots.shape)
        slopes = planes.new_zeros(len(planes) if any(ctx.needs_input_grad) else 0, scores.shape[1], 3, 3)
        ctx.kept = tuple(patches), (planes.detach(), pairs.detach()), slopes
        inputs = tuple(pyramid), (how.neighbours, how.offsets, float32(how.noise)), *ctx.kept[:2]
        launch(_correlate, _correlate_thread, len(planes), planes.device, *inputs, (scores, slopes))
        return scores

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        planes, pairs = ctx.kept[1]
        # Each of the CPU's threads has its own copy of the pairs' gradient.
        out = planes.new_zeros(planes.shape), pairs.new_zeros(torch.get_num_threads(), *pairs.shape)
        launch(_pull_back, _pull_back_thread, len(planes), planes.device, *ctx.kept, upstream[0], out)
        return None, None, None, out[0], out[1].sum(0)


def correlate(
    pyramid: Pyramid, how: Matching, patches: Patches, planes: Float[Tensor, "n 3"], pairs: Float[Tensor, "v s 3 4"]
) -> Float[Tensor, "n k"]:
    """Differentiable in the planes and the pairs."""
    fits = has_kernels(planes.device) and how.offsets.shape[1] <= _MOST_PIXELS
    return (_Correlate.apply if fits else correlate_twin)(pyramid, how, patches, planes, pairs)
