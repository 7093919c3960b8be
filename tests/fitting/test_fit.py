"""Whole fits of small generated inputs."""

import json
import math
import signal
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from PIL import ExifTags, Image

from recon.cli.main import main
from recon.config.confs import PACKAGED, read_conf
from recon.config.settings import settings_from
from recon.encoding.plan import plan_encoder
from recon.errors import InputError, ReconstructionError
from recon.fitting.images import Images
from recon.fitting.model import FORMAT_VERSION, Domain, FittedModel, encoder_settings, load_model, save_model
from recon.fitting.run import fit
from recon.fitting.settings import FitEncoderSettings, FitSettings
from recon.fitting.shape import MeshDistances, occupancy
from recon.metrics.geometry import Geometry
from recon.metrics.images import psnr
from recon.metrics.queries import MeshQueries
from recon.training.optimiser import Optimiser

SMALL = FitSettings(
    FitEncoderSettings(features=8, resolutions=(12,)),
    d_hidden=32,
    end_iter=300,
    batch_size=512,
    sdf_resolution=48,
    sdf_samples=30000,
    mesh_resolution=32,
)


def _with(**changes):
    return replace(SMALL, encoder=replace(SMALL.encoder, **changes))


def _colours(u, v):
    u, v = math.tau * u, math.tau * v
    return 0.5 + 0.4 * np.stack([np.sin(u), np.sin(v), np.sin(2 * u) * np.cos(v)], -1)


def _centres(width, height):
    return np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)


def _picture(width=48, height=32):
    return Image.fromarray(np.rint(255 * _colours(*_centres(width, height))).astype(np.uint8))


@pytest.fixture
def image(tmp_path):
    _picture().save(path := tmp_path / "Café photo.PNG")
    return path


@pytest.fixture
def maps(tmp_path):
    (folder := tmp_path / "maps").mkdir()
    _picture().save(folder / "colour.png")
    return folder


def test_an_image_is_decoded_scored_and_read_back_at_any_coordinate(image, tmp_path):
    summary = fit(image, SMALL, out := tmp_path / "out")
    assert summary == json.loads((out / "summary.json").read_text())
    assert summary["steps"] == 300
    assert summary["psnr"] > 32
    model, truth = load_model(out / "model.pth"), np.asarray(_picture())
    at_centres = model.query(np.stack(_centres(48, 32), -1))
    assert psnr(at_centres, truth) == pytest.approx(summary["psnr"], abs=0.01)
    assert np.abs(np.asarray(Image.open(out / "decoded.png")) - 255 * at_centres).max() < 0.51
    between = np.random.default_rng(0).uniform(0.02, 0.98, (500, 2))
    assert np.abs(model.query(between) - _colours(*between.T)).mean() < 0.02
    with pytest.raises(InputError, match="shape"):
        model.query([[0.5, 0.5, 0.5]])


@pytest.mark.parametrize("peps", [False, True])
@pytest.mark.parametrize(
    "kind",
    [
        {"kind": "pe", "multires": 4},
        {"kind": "lpe"},
        {"kind": "hash", "resolutions": (6, 12), "log2_hashmap_size": 6},
        {"kind": "ntc", "resolutions": (6, 12), "coarse_features": 8},
        {"peps_shared": False, "attention": True},
    ],
    ids=str,
)
def test_every_encoder_fits_an_image(kind, peps, image, tmp_path):
    assert fit(image, _with(peps=peps, **kind), tmp_path / "out")["psnr"] > 18  # its mean colour gives 12


def test_a_seed_repeats_a_fit(image, tmp_path):
    scores = [fit(image, SMALL, tmp_path / "out", steps=5, seed=seed)["psnr"] for seed in (1, 1, 2)]
    assert scores[0] == scores[1] != scores[2]


def test_training_stretches_to_a_deadline(image, tmp_path, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    summary = fit(image, replace(SMALL, end_iter=1), tmp_path / "out", deadline=time.monotonic() + 60)
    assert 10 < summary["steps"] < 60
    with pytest.raises(ReconstructionError, match="time"):
        fit(image, SMALL, tmp_path / "out", deadline=time.monotonic() - 1)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_of_each_format_gives_its_picture(version):
    """Each is a fit of `_picture()`. The files of released formats are never written again."""
    model = load_model(Path(__file__).with_name("models") / f"format_{version}.pth")
    assert psnr(model.query(np.stack(_centres(48, 32), -1)), np.asarray(_picture())) > 32


def test_a_damaged_model_is_refused(tmp_path):
    content = bytearray((Path(__file__).with_name("models") / f"format_{FORMAT_VERSION}.pth").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "model.pth").write_bytes(content)
    with pytest.raises(InputError, match="checksum"):
        load_model(tmp_path / "model.pth")


def test_ctrl_c_keeps_the_model_so_far(image, tmp_path, monkeypatch, capsys):
    steps, step = iter(range(1, 10**6)), Optimiser.step

    def interrupted(*arguments):
        step(*arguments)
        if next(steps) == 3:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Optimiser, "step", interrupted)
    assert main(["--mode=fit", f"--input={image}", f"--base_exp_dir={tmp_path / 'out'}", "--device=cpu"]) == 1
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["steps"], summary["cut_short"]) == (3, True)
    assert load_model(tmp_path / "out/model.pth").domain.extent == (48, 32)
    assert "--is_continue" not in "".join(capsys.readouterr())


def test_settings_for_another_job_are_refused_or_named(command, image, tmp_path):
    flags = "--mode", "fit", "--input", image, "--end_iter", 1, "--device", "cpu"
    for mistake in ("--conf=neus", "--set=model.encoder.kind=hash"):
        outcome = command(*flags, mistake)
        assert outcome.status == 2 and "is for reconstruction" in outcome.err and not (tmp_path / "exp").exists()
    outcome = command(*flags, "--conf=fit/image_grid", "--set=train.batch_size=64")
    assert outcome.status == 0 and "train.batch_size is for" in outcome.err and "fit.loss" not in outcome.err
    assert "fit/image_*" in command(*flags, "--conf=fit/sdf_grid").err
    assert "Raise fit.pixels_per_cell" in command(*flags, "--set=fit.pixels_per_cell=0.001").err


def test_a_recorded_conf_repeats_its_fit_and_no_earlier_result_stays(command, image, maps, tmp_path):
    flags = "--mode", "fit", "--base_exp_dir", (out := tmp_path / "out"), "--device", "cpu"
    assert command(*flags, "--input", image, "--end_iter", 2, "--set", "fit.end_iter=5").status == 0
    assert command(*flags, "--input", maps, "--conf", out / "recording/config.conf").status == 0
    assert json.loads((out / "summary.json").read_text())["steps"] == 2
    assert (out / "earlier/1/decoded.png").exists() and not (out / "decoded.png").exists()


def test_the_file_holds_what_attention_made_of_the_tables(tmp_path):
    model = FittedModel(_with(attention=True), Domain((48, 32), {"colour": 3}))
    torch.manual_seed(0)
    for weights in model.encoder.parameters():
        weights.data.normal_()
    points = torch.rand(50, 2) * 2 - 1
    expected = model.encoder(points)[0]
    save_model(model, tmp_path / "model.pth")
    torch.testing.assert_close(load_model(tmp_path / "model.pth").encoder(points)[0], expected, atol=0.01, rtol=0)


def test_textures_of_different_sizes_and_channels_are_fitted_together(maps, tmp_path):
    _picture(24, 16).getchannel(0).save(maps / "rough.png")
    with_alpha = _picture()
    with_alpha.putalpha(with_alpha.getchannel(1))
    with_alpha.save(maps / "colour.tga")
    (maps / "notes.txt").write_text("not a map")
    summary = fit(maps, SMALL, out := tmp_path / "out")
    assert load_model(out / "model.pth").domain.channels == {"colour.png": 3, "colour.tga": 4, "rough": 1}
    assert summary["psnr"] == pytest.approx(np.mean([own["psnr"] for own in summary["maps"].values()]))
    rough = np.asarray(Image.open(out / "decoded/rough.png")) / 255
    assert np.abs(rough - _colours(*_centres(48, 32))[..., 0]).mean() < 0.02


def test_photos_are_upright_and_sixteen_bits_keep_their_range(tmp_path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    _picture().save(tmp_path / "turned.jpg", exif=exif)
    assert Images(tmp_path / "turned.jpg").size == (32, 48)
    for name in ("deep.png", "deep.tif", "deep.pgm"):
        Image.fromarray(np.full((16, 16), 100 * 257, np.uint16)).save(tmp_path / name)
        assert (Images(tmp_path / name).maps["deep"] == 100).all()


def test_previews_are_no_maps_unless_there_is_nothing_else(maps):
    for name in ("Wood_PREVIEW.png", "thumbnail.jpg"):
        _picture(20, 20).save(maps / name)
    _picture().save(maps / "thumb_normal.png")
    (maps / "Thumbs.db").write_text("no")
    assert list(Images(maps).maps) == ["colour", "thumb_normal"]
    for name in ("colour.png", "thumb_normal.png"):
        (maps / name).unlink()
    assert list(Images(maps).maps) == ["Wood_PREVIEW", "thumbnail"]


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("square.png", lambda path: _picture(32, 32).save(path), "another shape"),
        ("broken.png", lambda path: path.write_text("no"), "readable"),
        ("height.exr", lambda path: path.write_text("no"), "format"),
        ("height.tif", lambda path: Image.new("F", (48, 32)).save(path), "floats"),
        ("height.tif", lambda path: Image.new("I", (48, 32), 2**20).save(path), "32-bit"),
        ("huge.png", lambda path: Image.new("1", (6000, 5000)).save(path), "megapixels"),
    ],
)
def test_a_bad_map_is_refused_by_name(name, write, cause, maps, tmp_path):
    write(maps / name)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        fit(maps, SMALL, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_bad_input_is_refused(maps, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("no")
    for source, cause in {"empty": "0 images", "absent.png": "not exist", "notes.txt": "neither"}.items():
        with pytest.raises(InputError, match=cause):
            fit(tmp_path / source, SMALL, tmp_path / "out")
    with pytest.raises(InputError, match="mixed"):
        fit(maps, SMALL, maps / "out")
    with pytest.raises(InputError, match="not a fitted model"):
        load_model(tmp_path / "notes.txt")


@pytest.mark.parametrize("kind", ["grid", "triplane"])
def test_a_spheres_distance_is_fitted_in_its_own_units(kind, tmp_path):
    pytest.importorskip("open3d", reason="distances to a mesh need Open3D")
    centre = np.array([100, -40, 7])
    trimesh.creation.icosphere(3, 20).apply_translation(centre).export(tmp_path / "ball.STL")
    summary = fit(tmp_path / "ball.STL", _with(kind=kind), out := tmp_path / "out")
    assert summary["iou"] > 0.98
    offsets = np.array([[0, 0, 15], [0, -20, 0], [15, 15, 0], [50, 0, 0]])
    distances = load_model(out / "model.pth").query(centre + offsets)[:, 0]
    np.testing.assert_allclose(distances, np.linalg.norm(offsets, axis=1) - 20, atol=0.5, rtol=0.03)
    mesh = trimesh.load_mesh(out / "mesh.ply")
    assert mesh.volume == pytest.approx(4 / 3 * math.pi * 20**3, rel=0.03)
    np.testing.assert_allclose(mesh.center_mass, centre, atol=0.1)


def test_a_stop_ends_the_measuring_of_distances(tmp_path, monkeypatch):
    pytest.importorskip("open3d", reason="distances to a mesh need Open3D")
    trimesh.creation.box().export(tmp_path / "box.stl")
    calls, nearest = [], MeshQueries.nearest
    monkeypatch.setattr(MeshQueries, "nearest", lambda *given: calls.append(1) or nearest(*given))
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "box.stl", replace(SMALL, sdf_samples=2**18), tmp_path / "out", stop=True)
    assert len(calls) == 1


def test_an_open_mesh_is_refused(tmp_path):
    box = trimesh.creation.box()
    trimesh.Trimesh(box.vertices, box.faces[1:]).export(tmp_path / "open.obj")
    with pytest.raises(InputError, match="not closed: 3 of its edges"):
        fit(tmp_path / "open.obj", SMALL, tmp_path / "out")


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_parts_merge_whichever_way_they_face(order):
    boxes = [trimesh.creation.box(bounds=[[low - 0.5] * 3, [high - 0.5] * 3]) for low, high in ((1, 6), (4, 9))]
    both, expected = trimesh.util.concatenate(boxes), np.zeros((10, 10, 10), bool)
    expected[1:6, 1:6, 1:6] = expected[4:9, 4:9, 4:9] = True
    assert (occupancy(Geometry(both.vertices, both.faces[:, ::order]), 10) == expected).all()


def test_faces_buried_in_another_part_are_no_surface(tmp_path):
    pytest.importorskip("open3d", reason="distances to a mesh need Open3D")
    halves = [trimesh.creation.box(bounds=[[low, -1, -1], [high, 1, 1]]) for low, high in ((-1, 0.2), (-0.2, 1))]
    trimesh.Scene(halves).export(tmp_path / "cube.glb")
    shape = MeshDistances(tmp_path / "cube.glb", SMALL)
    points, distances = shape.draw(5000, torch.Generator().manual_seed(0))
    side = shape.domain.extent[0]
    depths = 1 - points.abs().amax(1) * side / 2
    errors = (distances[:, 0] * side + depths)[depths > 0]
    assert errors.abs().max() < 2 * side / SMALL.sdf_resolution


@pytest.mark.parametrize("path", sorted((PACKAGED / "fit").glob("*.conf")), ids=lambda path: path.stem)
def test_confs_have_the_papers_numbers_of_parameters(path):
    task, _, name = path.stem.partition("_")
    settings = settings_from(read_conf(path)).fit
    extent, expected = {
        "image": ((768, 512), 192 * 128 * 17),
        "texture": ((4096, 4096), 1024**2 * 17),
        "sdf": ((1, 1, 1), 32**3 * 18),
    }[task]
    encoder = encoder_settings(settings, Domain(extent, {}, (0, 0, 0) if task == "sdf" else None))
    weights = sum(math.prod(table.shape) for table in plan_encoder(encoder, extent, smooth=False).tables)
    share = 0 if name == "pe" else 0.75 if name.endswith("small") else 1
    assert weights == pytest.approx(share * expected, rel=0.06)
    assert (encoder.peps, encoder.peps and encoder.pink_alpha) == ("peps" in name or "pink" in name, "pink" in name)
