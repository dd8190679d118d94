"""What adapting adds to the pretrained network: vectors for the roles of one graph."""

import torch
from torch import Tensor, nn

_KEY_STD = 0.3


class RoleVectors(nn.Module):
    """A vector for each pair of an asked role and another, from vectors per role. All start at 0.

    Args:
        num_asked: The number of roles that can be asked for.
        num_other: The number of roles, or link roles, that they are paired with.
        channels: The width of the vectors.
    """

    def __init__(self, num_asked: int, num_other: int, channels: int) -> None:
        super().__init__()
        self.asked = nn.Parameter(torch.zeros(num_asked, channels))
        self.gain = nn.Parameter(torch.zeros(num_asked, channels))
        self.other = nn.Parameter(torch.zeros(num_other, channels))
        generator = torch.Generator().manual_seed(0)
        self.key = nn.Parameter(_KEY_STD * torch.randn(num_other, channels, generator=generator))

    def forward(self, asked: Tensor, other: Tensor) -> Tensor:
        own = self.asked.index_select(0, asked) + self.other.index_select(0, other)
        return torch.addcmul(own, self.gain.index_select(0, asked), self.key.index_select(0, other))
