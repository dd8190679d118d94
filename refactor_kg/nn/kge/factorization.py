"""The factorizations whose gradients are ReFactor's messages. Each scores `⟨query(h, r), t⟩`."""

from typing import Any

import torch
from torch import Tensor

from refactor_kg.ops import Hypergraph, pass_messages


class _CubedNorm(torch.autograd.Function):
    """Written out, since autograd's chain through the root takes several times the passes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, modulus: Tensor) -> Tensor:
        slope = x * modulus
        ctx.save_for_backward(slope)
        return torch.linalg.vecdot(x, slope)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * (3 * grad[:, None]), None


class Factorization:
    """DistMult, `Σ x_h ⊙ w_r ⊙ x_t`, and the base of the others."""

    parts = 1

    def multiply(self, x: Tensor, weight: Tensor) -> Tensor:
        return x * weight

    def conjugate(self, weight: Tensor) -> Tensor:
        """`weight` such that `multiply` by it is the transpose of `multiply` by the original."""
        return weight

    def modulus(self, x: Tensor) -> Tensor:
        """Each channel's absolute value."""
        return x.abs()

    def cubed_norm(self, x: Tensor) -> Tensor:
        """Each row's `‖x‖₃³`, whose gradient is `3 x ⊙ modulus(x)`."""
        return _CubedNorm.apply(x, self.modulus(x.detach()))

    def score_gradient(
        self, x: Tensor, weight: Tensor, edge_index: Tensor, edge_type: Tensor, gate: Tensor | None
    ) -> Tensor:
        """The gradient, with respect to `x`, of the edges' summed and gated scores."""
        graph = Hypergraph.from_rows(edge_index.t(), edge_type, x.size(0), weight.size(0))
        return pass_messages(graph, x, weight, gate)


class ComplexFactorization(Factorization):
    """ComplEx, `Re Σ x_h ⊙ w_r ⊙ conj(x_t)`, with real parts in the first half of the channels."""

    parts = 2

    def multiply(self, x: Tensor, weight: Tensor) -> Tensor:
        (a, b), (c, d) = x.chunk(2, -1), weight.chunk(2, -1)
        return torch.cat([a * c - b * d, a * d + b * c], -1)

    def conjugate(self, weight: Tensor) -> Tensor:
        real, imaginary = weight.chunk(2, -1)
        return torch.cat([real, -imaginary], -1)

    def modulus(self, x: Tensor) -> Tensor:
        real, imaginary = x.chunk(2, -1)
        # The floor keeps the root's derivative finite at 0.
        modulus = (real * real + imaginary * imaginary).clamp(min=1e-30).sqrt()
        return torch.cat([modulus, modulus], -1)

    def score_gradient(
        self, x: Tensor, weight: Tensor, edge_index: Tensor, edge_type: Tensor, gate: Tensor | None
    ) -> Tensor:
        # Four signed real edges per edge, over the rows 2v (real) and 2v + 1 (imaginary).
        ends = edge_index.new_tensor([[0, 1, 0, 1], [0, 1, 1, 0]])
        types, sign = edge_type.new_tensor([0, 0, 1, 1]), x.new_tensor([1, 1, 1, -1])
        sign = sign.expand(edge_type.size(0), 4) if gate is None else sign * gate[:, None]
        half = x.size(1) // 2
        gradient = super().score_gradient(
            x.reshape(-1, half),
            weight.reshape(-1, half),
            (2 * edge_index[:, :, None] + ends[:, None]).flatten(1),
            (2 * edge_type[:, None] + types).flatten(),
            sign.flatten(),
        )
        return gradient.reshape(x.shape)


FACTORIZATIONS = {"distmult": Factorization(), "complex": ComplexFactorization()}
