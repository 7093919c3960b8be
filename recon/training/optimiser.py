"""Lazy Adam over groups of parameters, each held in one buffer with its gradient and moments."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from torch import Tensor, nn

from recon.kernels.adam import adam
from recon.kernels.launch import Scalar
from recon.kernels.lookup import in_place
from recon.kernels.simd import WIDTH

BETAS = 0.9, 0.99


class Optimiser:
    def __init__(self, groups: Mapping[str, Iterable[nn.Parameter]], betas: tuple[float, float] = BETAS) -> None:
        self.states: dict[str, Tensor] = {}
        self.betas, self._gradients = betas, dict[nn.Parameter, Tensor]()
        for name, group in groups.items():
            if not (parameters := list(group)):
                continue
            rows = [math.ceil(parameter.numel() / WIDTH) for parameter in parameters]
            self.states[name] = parameters[0].new_zeros(4, sum(rows), WIDTH)
            for parameter, own in zip(parameters, self.states[name].split(rows, 1), strict=True):
                weights, gradient = (row.view(-1)[: parameter.numel()].view(parameter.shape) for row in own[:2])
                parameter.data = weights.copy_(parameter.data)
                self._gradients[parameter] = gradient.data

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Gradients go straight into the buffers. Outside this, the parameters behave as any others."""
        token = in_place.set(True)
        for parameter, gradient in self._gradients.items():
            parameter.grad = gradient
        try:
            yield
        finally:
            in_place.reset(token)
            for parameter in self._gradients:
                parameter.grad = None

    def step(self, rates: Mapping[str, Scalar]) -> None:
        """Apply the gradients and clear them. The moments start at zero uncorrected, which the warm-up allows for."""
        for name, state in self.states.items():
            adam(state, rates[name], *self.betas)

    def state_dict(self) -> dict[str, Tensor]:
        return {name: state[2:].to("cpu", copy=True) for name, state in self.states.items()}

    def load_state_dict(self, moments: Mapping[str, Tensor]) -> None:
        for name, state in self.states.items():
            state[2:] = moments.get(name, 0)
