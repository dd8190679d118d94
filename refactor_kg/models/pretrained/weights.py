"""The network as a safetensors file, with its configuration in the metadata."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from refactor_kg.errors import InputError
from refactor_kg.io.files import as_path
from refactor_kg.io.outputs import OutputKind
from refactor_kg.models.pretrained.config import NetworkConfig
from refactor_kg.models.pretrained.network import PretrainedNetwork

SHIPPED_WEIGHTS = Path(__file__).with_name("weights.safetensors")


def load_network(path: str | os.PathLike[str] | None = None) -> PretrainedNetwork:
    """A new copy of the network that ships with the package, or of one from `pretrain`."""
    path = SHIPPED_WEIGHTS if path is None else as_path(path)
    try:
        with safe_open(path, "pt") as file, torch.random.fork_rng([]):
            config = NetworkConfig.from_dict(json.loads(file.metadata()["config"]))
            network = PretrainedNetwork(config)
            names = file.keys()
            network.load_state_dict({name: file.get_tensor(name) for name in names})
    except (OSError, SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"Can't read pretrained weights from {path}: {error}. Name a file that "
            "`refactor-kg pretrain` wrote."
        ) from error
    return network


WEIGHTS = OutputKind("pretrained weights", lambda path: bool(load_network(path)))


def save_network(
    network: PretrainedNetwork, path: str | os.PathLike[str], overwrite: bool = False
) -> None:
    content = save(network.state_dict(), {"config": json.dumps(asdict(network.config))})
    WEIGHTS.write(as_path(path), content, overwrite)
