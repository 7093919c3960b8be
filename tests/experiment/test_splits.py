"""Training and test photos: lists in the settings, and a case's own splits."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.formats import views_of, write_format
from recon.config.settings import settings_from
from recon.errors import InputError
from recon.experiment.cases import Experiment
from recon.experiment.evaluate import render_names
from recon.experiment.folder import Folder
from recon.experiment.splits import Split, held_out_views, training_views, views_named
from recon.metrics.images import psnr

NAMES = ("left/IMG_1.JPG", "left/IMG_10.JPG", "right/Été [2].png", "right/7.png")
SPLITS = {"train": [0, 1, 3, 4, 6, 7, 9, 10, 11], "val": [5], "test": [2, 8]}


@pytest.mark.parametrize(
    ("entries", "views"),
    [
        ([3, 0, 3], [0, 3]),
        (["2"], [2]),
        (["LEFT\\img_1.jpg"], [0]),
        (["left/IMG_1"], [0]),
        (["right/E\u0301te\u0301 [2].png"], [2]),
        (["left/*", "*7"], [0, 1, 3]),
    ],
)
def test_photos_are_given_by_number_name_or_pattern(entries, views):
    assert views_named(entries, NAMES, "key") == views


@pytest.mark.parametrize("entry", [4, -1, "IMG_1.JPG", "middle/*", ""])
def test_a_photo_that_is_not_there_is_refused(entry):
    with pytest.raises(InputError, match=r"no such photo was loaded. The photos are left/IMG_1\.JPG"):
        views_named([0, entry], NAMES, "key")


def test_renders_keep_their_photos_names_apart_and_stay_in_their_folder():
    names = render_names(("a.b.jpg", "left/c.jpg", "left/C.png", "../d.tif"))
    assert names == list(map(Path, ("a.b.png", "left/c.jpg.png", "left/C.png.png", "d.png")))


@pytest.fixture(scope="module")
def listing_case(tiny_case, tmp_path_factory):
    """In nerfstudio's layout, with its lists."""
    case = write_format(views_of(tiny_case), "transforms", tmp_path_factory.mktemp("listing") / "case")
    shutil.copytree(tiny_case / "mask", case / "masks")
    lists = {f"{name}_filenames": [f"./images/{view:03d}.png" for view in views] for name, views in SPLITS.items()}
    (case / "transforms.json").write_text(json.dumps(json.loads((case / "transforms.json").read_text()) | lists))
    return case


@pytest.fixture(scope="module")
def chosen(tiny_case, trained, tmp_path_factory):
    """Gives the photos for training, for testing and for validation, under some `train` settings."""
    cache = shutil.copytree(trained, tmp_path_factory.mktemp("cache") / "run")
    capture = Experiment(str(tiny_case), settings_from({})).load(cache)

    def choose(case=tiny_case, **train):
        experiment = Experiment(str(case), settings_from({f"train.{key}": value for key, value in train.items()}))
        split = Split.of(experiment, capture, training_views(experiment, capture), cache)
        assert split.training.names == tuple(f"{view:03d}.png" for view in split.numbers)
        return split.numbers, held_out_views(experiment, capture), split.validation.names[0]

    return choose


def test_the_lists_choose_the_photos(chosen):
    assert chosen() == (list(range(12)), [], "000.png")
    assert chosen(train_photos=["00?.png"]) == (list(range(10)), [10, 11], "010.png")
    assert chosen(train_photos=[1, 2, 3], test_photos=["007"], val_photo="2") == ([1, 2, 3], [7], "002.png")
    assert chosen(train_photos=[0, 1, 2, 3], hold_out=6) == ([1, 2, 3], [0, 6], "000.png")
    with pytest.raises(InputError, match=r"both give 002\.png"):
        chosen(train_photos=["*"], test_photos=[2])
    with pytest.raises(InputError, match="Only 2 of the 12 photos"):
        chosen(test_photos=["00?"])


def test_nerfstudios_lists_serve_where_the_settings_give_none(chosen, listing_case):
    assert chosen(listing_case) == (SPLITS["train"], SPLITS["test"], "005.png")
    assert chosen(listing_case, train_photos=[0, 1, 3], test_photos=[4])[:2] == ([0, 1, 3], [4])


def test_going_on_with_other_photos_is_refused(tiny, run_folder):
    outcome = tiny(run_folder, "--is_continue", "--end_iter", 31, "--set", "train.test_photos=[003.png]")
    assert outcome.status == 2 and "other photos than train.test_photos" in outcome.err
    assert Folder(run_folder).finished()["steps"] == 30


def test_nerf_synthetics_splits_are_trained_on_watched_and_scored(tiny, tiny_case, listing_case, tmp_path):
    case, root = tmp_path / "lego", tmp_path / "run"
    frames = json.loads((listing_case / "transforms.json").read_text())["frames"]
    for split, views in SPLITS.items():
        (case / split).mkdir(parents=True)
        # Every split has an r_0, and the reader wants three photos in each: the others are repeated from training.
        own = [frames[view] | {"file_path": f"./{split}/r_{number}"} for number, view in enumerate(views)]
        repeated = [frames[view] | {"file_path": f"./train/r_{view}"} for view in (0, 1) if split != "train"]
        (case / f"transforms_{split}.json").write_text(json.dumps({"frames": own + repeated}))
        for number, view in enumerate(views):
            photo = Image.open(tiny_case / f"image/{view:03d}.png")
            photo.putalpha(Image.open(tiny_case / f"mask/{view:03d}.png").convert("L"))
            photo.save(case / split / f"r_{number}.png")
    assert tiny(root, "--case", case, "--end_iter", 5).status == 0
    summary = Folder(root).finished()
    assert (summary["views"], summary["warnings"]) == (9, []) and (root / "normals/00000005_0_val.png").is_file()

    scores = json.loads(tiny(root, "--case", case, "--mode", "evaluate").out)["held_out"]
    assert scores["photos"] == list(scores["by_photo"]) == ["r_0.png", "r_1.png"]
    for name, own in scores["by_photo"].items():
        photo, render = np.asarray(Image.open(case / "test" / name)), np.asarray(Image.open(root / own["render"]))
        assert own["render"] == f"held_out/test/{name}"
        assert own["psnr"] == pytest.approx(psnr(render, photo[..., :3], photo[..., 3])) and own["psnr"] > 14
        assert own["whole_psnr"] == pytest.approx(psnr(render, photo[..., :3] / 255 * photo[..., 3:] / 255))
    assert scores["ssim"] == pytest.approx(np.mean([own["ssim"] for own in scores["by_photo"].values()]))
    outcome = tiny(root, "--case", case, "--mode", "evaluate", "--set", "evaluate.split=val")
    assert json.loads(outcome.out)["held_out"]["by_photo"]["r_0.png"]["render"] == "held_out/val/r_0.png"

    (case / "transforms_test.json").write_text("{")
    outcome = tiny(root, "--case", case, "--mode", "evaluate")
    assert outcome.status == 2 and "transforms_test.json" in outcome.err
