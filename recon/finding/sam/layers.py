"""The layers that the encoder and the decoder are made of."""

from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor
from torch.nn import functional

Tokens = Float[Tensor, "*batch channels"]
Sequence = Float[Tensor, "batch tokens channels"]


@dataclass(frozen=True)
class Layer:
    """The weights under one name. `layer / "part"` are those of a part."""

    weights: dict[str, Tensor]
    prefix: str = ""

    def __truediv__(self, part: object) -> "Layer":
        return Layer(self.weights, f"{self.prefix}{part}.")

    def __getitem__(self, name: str) -> Tensor:
        return self.weights[self.prefix + name]

    def linear(self, tokens: Tokens) -> Tokens:
        """A convolution of size 1 is one too."""
        return functional.linear(tokens, self["weight"].flatten(1), self["bias"])

    def norm(self, tokens: Tokens, epsilon: float = 1e-5) -> Tokens:
        return functional.layer_norm(tokens, tokens.shape[-1:], self["weight"], self["bias"], epsilon)


def attend(queries: Sequence, keys: Sequence, values: Sequence, heads: int) -> Sequence:
    """On a CPU, plain products take half the time of `scaled_dot_product_attention` at these sizes."""
    queries, keys, values = (part.unflatten(2, (heads, -1)).transpose(1, 2) for part in (queries, keys, values))
    keys = keys * keys.shape[-1] ** -0.5
    if keys.shape[2] < queries.shape[2]:  # a softmax over a few neighbouring numbers is not vectorised
        return (values.mT @ (keys @ queries.mT).softmax(2)).flatten(1, 2).mT
    return ((queries @ keys.mT).softmax(3) @ values).transpose(1, 2).flatten(2)
