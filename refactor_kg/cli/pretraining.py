"""The command that makes the pretrained network's weights."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from refactor_kg.cli import options


def pretrain(
    output: Annotated[Path, Option("--output", "-o", help="The safetensors file to write.")],
    data: Annotated[
        Path, Option(help="The folder that has, or will get, the public graphs.")
    ] = Path("data"),
    steps: Annotated[
        int | None, Option(min=1, help="By default, as many as the shipped weights had.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same result.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Make the pretrained network's weights again, from public and generated graphs."""
    from refactor_kg import pretraining
    from refactor_kg.models.pretrained.weights import WEIGHTS, save_network
    from refactor_kg.ops.distributed import together

    WEIGHTS.check(output, overwrite)
    settings = pretraining.Pretraining(seed=seed)
    settings = replace(settings, steps=steps or settings.steps)
    with together() as is_first:
        network = pretraining.pretrain(pretraining.public_graphs(data), settings)
        if is_first:
            save_network(network, output, overwrite)
