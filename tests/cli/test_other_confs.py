"""Settings that reach across the whole command."""

import json

import pytest

# Every key of NeuS's own confs, at small sizes.
NEUS_KEYS = """
general { base_exp_dir = ./exp/CASE_NAME/neus, recording = [./, ./models] }
dataset {
    data_dir = ./public_data/CASE_NAME/
    render_cameras_name = cameras_sphere.npz, object_cameras_name = cameras_sphere.npz
}
train {
    learning_rate = 5e-4, learning_rate_alpha = 0.05, end_iter = 6, batch_size = 32, validate_resolution_level = 8
    warm_up_end = 50, anneal_end = 0, use_white_bkgd = False, igr_weight = 0.1, mask_weight = 0.0
    save_freq = 100, val_freq = 100, val_mesh_freq = 100, report_freq = 100
}
model {
    nerf {
        D = 2, d_in = 4, d_in_view = 3, W = 8, multires = 2, multires_view = 1, output_ch = 4, skips = [0]
        use_viewdirs = True
    }
    sdf_network {
        d_out = 5, d_in = 3, d_hidden = 32, n_layers = 2, skip_in = [1], multires = 1, bias = 0.5, scale = 1.0
        geometric_init = True, weight_norm = True
    }
    variance_network { init_val = 0.3 }
    rendering_network {
        d_feature = 4, mode = idr, d_in = 9, d_out = 3, d_hidden = 8, n_layers = 1, weight_norm = True
        multires_view = 1, squeeze_out = True
    }
    neus_renderer { n_samples = 8, n_importance = 8, n_outside = 2, up_sample_steps = 2, perturb = 1.0 }
}
"""


def test_a_conf_with_neuss_keys_trains_neus_and_says_early_how_long_it_takes(command, tiny_case, tmp_path):
    (tmp_path / "neus.conf").write_text(NEUS_KEYS)
    flags = "--case", tiny_case, "--conf", "neus.conf", "--mesh_resolution", 24, "--set", "export.grid_faces=10000"
    outcome = command(*flags)
    assert outcome.status == 0 and any("step 3," in line and " left" in line for line in outcome.err.splitlines())
    assert command(*flags, "--mode", "validate_mesh").status == 0


def test_the_objects_height_gives_the_scale(tiny, run_folder, tmp_path):
    flags = "--mode", "export", "--output", "model.stl", "--set", "dataset.object_height_mm=57"
    assert tiny(run_folder, *flags, "--set", "export.pedestal_mm=0").status == 0
    assert json.loads((tmp_path / "model.stl.json").read_text())["size_mm"][2] == pytest.approx(57, rel=0.05)
