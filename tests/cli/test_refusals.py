"""Bad input exits with 2 and one message, before any training."""

import shutil

import pytest


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--mode validate", "is not a mode"),
        ("--mode interpolate_I_J", "I and J: numbers"),
        ("--end 5", "unrecognized arguments"),
        ("--end_iter -1", "train.end_iter is -1"),
        ("--time_budget nan", "give 1 or more"),
        ("--threads 0", "give 1 or more"),
        ("--device cuda --gpu 99", "CUDA"),
        ("--mesh_resolution 100000", "mesh.resolution is 100000"),
        ("--set train.batchsize=64", "Did you mean train.batch_size?"),
        ("--set batchsize=64", "Did you mean train.batch_size or fit.batch_size?"),
        ("--set train.batch_size=many", "train.batch_size is 'many'"),
        ("--set train.learning_rate=nan", "train.learning_rate is nan"),
        ("--set model.encoder.resolutions=[8,", "cannot be read as HOCON"),
        ("--set model.encoder.kind=cube", "Choose from"),
        ("--set train.seed", "KEY=VALUE"),
        ("--conf absent.conf", "absent.conf was not found"),
        ("--case absent", "dropbox.com"),
        ("--output model.stl", "--mode export"),
        ("--mode validate_mesh --output model.obj", "--mode export"),
        ("--mode export", "needs --output"),
        ("--mode export --output model.xyz", "no known suffix"),
        ("--mode export --output model.stl", "Train first"),
        ("--mode evaluate", "Train first"),
        ("--mode view", "Train first"),
        ("--mode view --view", "--view is for training"),
        ("--mode export --output a.stl --input a.ply b.ply", "one mesh"),
        ("--mode validate_mesh", "no usable checkpoint"),
        ("--mode validate_image", "no usable checkpoint"),
        ("--mode interpolate_0_1", "no usable checkpoint"),
        ("--mode fit", "--input go together"),
        ("--conf fit/sdf_hash_peps", "is for --mode fit"),
        ("--input photo.png", "--input go together"),
        ("--mode fit --conf pet_peps --input absent.png", "absent.png does not exist"),
        ("--mode fit --conf pet_peps --input .", "mixed with the input"),
        ("--case one/scan two/Scan", "would share a folder"),
        ("--case a b --mode export --output model.stl", "Put CASE_NAME in --output"),
    ],
)
def test_bad_flags_leave_nothing_behind(tiny, tmp_path, flags, said):
    outcome = tiny(tmp_path / "run", *flags.split())
    assert outcome.status == 2 and said in outcome.err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--mode validate_image --image_idx 12", "from 0 to 11"),
        ("--mode interpolate_0_12", "from 0 to 11"),
        ("--is_continue --ckpt_name ckpt_000007.pth", "ckpt_000030.pth, ckpt_000020.pth"),
        ("--is_continue --set model.sdf_network.d_hidden=8", "another model.sdf_network.d_hidden"),
        ("--is_continue --set dataset.sphere_scale=1.2 --end_iter 32", "other photos, bounds"),
        ("--mode export --output model.stl --set dataset.sphere_scale=1.2", "sphere_scale shapes training"),
        ("--is_continue --set dataset.total_megapixels=0.05 --end_iter 32", "photo sizes"),
        ("--is_continue --no_masks --seed 5", "no steps left, so another dataset.use_masks, train.seed"),
        ("--set train.hold_out=1", "no photo to train on"),
    ],
)
def test_a_refused_command_leaves_the_run_as_it_was(tiny, run_folder, contents, flags, said):
    before = contents(run_folder)
    outcome = tiny(run_folder, *flags.split())
    assert outcome.status == 2 and said in outcome.err
    assert contents(run_folder) == before


def test_a_flag_of_another_mode_is_not_passed_over_in_silence(tiny, run_folder):
    outcome = tiny(run_folder, "--mode", "validate_image", "--is_continue", "--image_idx=1", "--mesh_resolution=99")
    assert outcome.err.count("has no effect") == 1 and "--mesh_resolution has no effect" in outcome.err


@pytest.mark.parametrize("name", ["image/003.png", "mask/003.png"])
@pytest.mark.parametrize("spoil", [lambda path: path.unlink(), lambda path: path.write_bytes(b"no picture")])
def test_a_missing_or_unreadable_photo_or_mask_stops_the_run(tiny, tiny_case, tmp_path, name, spoil):
    spoil((case := shutil.copytree(tiny_case, tmp_path / "case")) / name)
    outcome = tiny(tmp_path / "run", "--case", case)
    assert outcome.status == 2 and str(case) in outcome.err
    assert not (tmp_path / "run" / "recording").exists()


@pytest.mark.parametrize("below", [".", "exp/run"])
def test_the_photos_folder_is_never_written_to(tiny, tiny_case, below):
    before = sorted(tiny_case.rglob("*"))
    assert tiny(tiny_case / below).status == 2
    assert sorted(tiny_case.rglob("*")) == before


@pytest.mark.parametrize("name", ["sparse/0/images.bin", "frames/frame_1.jpg", "cameras.png", "meshes/a.ply", "logs/a"])
def test_a_folder_with_the_users_own_files_under_a_runs_names_is_left_alone(tiny, tmp_path, name):
    (own := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    own.write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    outcome = tiny(tmp_path)
    assert outcome.status == 2 and "not a run's folder" in outcome.err
    assert sorted(tmp_path.rglob("*")) == before and own.read_text() == "mine"


def test_a_file_in_place_of_the_folder_is_named(tiny, tmp_path):
    (tmp_path / "taken").touch()
    outcome = tiny(tmp_path / "taken")
    assert outcome.status == 2 and "taken cannot be written" in outcome.err


def test_no_arguments_point_to_the_demo(command):
    outcome = command()
    assert outcome.status == 2 and "--case demo" in outcome.err
