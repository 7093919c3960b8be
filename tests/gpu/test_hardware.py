"""What only a real GPU can show."""

import pytest
import torch

from recon.devices.choice import check_tinycudann, choose_device, probes
from recon.kernels.launch import runs_threads
from recon.stereo.photos import prepare_photos
from recon.training.begin import begin
from recon.training.objective import Objective
from recon.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
CUDA = torch.device("cuda", 0)


@pytest.mark.parametrize("name", list(probes()))
def test_each_kernel_agrees_with_its_twin(name):
    assert runs_threads(CUDA) and probes()[name].agrees(CUDA)


def test_training_by_graphs_ends_where_the_cpus_does(small_block, small):
    assert choose_device() == CUDA
    scores = []
    for device in (torch.device("cpu"), CUDA):
        photos = prepare_photos(small_block, device)
        trainer = Trainer(Objective(begin(small_block, photos, small.model, small.train), photos, small.train))
        scores.append(sum([float(trainer.advance(step / 200)["Statistics/psnr"]) for step in range(200)][-20:]) / 20)
    assert trainer._replay.usable
    assert scores[1] > scores[0] - 1


def test_tinycudann_agrees_with_the_twin():
    pytest.importorskip("tinycudann")
    check_tinycudann(choose_device())
