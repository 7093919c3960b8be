"""Files by COLMAP itself, for recon's readers and lenses to be held against. Each function is for `call_apart`."""

from pathlib import Path

import numpy as np

PosedPhoto = tuple[str, tuple[int, int], list[float], np.ndarray]  # name, size, PINHOLE's parameters, [R | t]


def write_model(photos: list[PosedPhoto], folder: Path, as_text: bool) -> None:
    import pycolmap

    model = pycolmap.Reconstruction()
    for index, (name, (width, height), parameters, pose) in enumerate(photos, 1):
        model.add_camera_with_trivial_rig(
            pycolmap.Camera(camera_id=index, model="PINHOLE", width=width, height=height, params=parameters)
        )
        image = pycolmap.Image(name=name, camera_id=index, image_id=index)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(pose))
    folder.mkdir(parents=True)
    (model.write_text if as_text else model.write_binary)(folder)


def write_lens_samples(models: list[str], folder: Path) -> None:
    """For each model, random coefficients and points, with those points distorted and undistorted."""
    import pycolmap

    random = np.random.default_rng(0)
    for name in models:
        camera = pycolmap.Camera.create_from_model_name(1, name, 1.0, 0, 0)
        extra, points = camera.extra_params_idxs(), random.uniform(-0.6, 0.6, (50, 2))
        camera.params[extra] += random.uniform(0.01, 0.1, len(extra))
        np.savez(
            folder / f"{name}.npz",
            number=camera.model.value,
            parameters=camera.params_info,
            coefficients=camera.params[extra],
            points=points,
            applied=camera.img_from_cam(np.column_stack([points, np.ones(len(points))])),
            removed=camera.cam_from_img(points),
        )
