import torch
from torch import Tensor, nn

from refactor_kg.ops.dense.update import residual_update


class NodeUpdate(nn.Module):
    """`x + relu(LayerNorm(Linear(x + messages)))`, as one kernel at widths 32 and 64 on the CPU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lin = nn.Linear(channels, channels)
        self.norm = nn.LayerNorm(channels)

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()
        self.norm.reset_parameters()

    def forward(self, x: Tensor, messages: Tensor, padding: int = 0) -> Tensor:
        """`padding` appends rows of zeros, for the nodes that a frontier reaches next."""
        vectors = torch.stack([self.lin.bias, self.norm.weight, self.norm.bias])
        return residual_update(x, messages, self.lin.weight, vectors, padding)
