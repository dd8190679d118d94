"""Entities' vectors by name, and the entities that are near each other."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import normalize

from refactor_kg.errors import InputError
from refactor_kg.facts.names import quote
from refactor_kg.models.base.protocols import HasVectors
from refactor_kg.tasks.arguments import check_count
from refactor_kg.tasks.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd


def embeddings(fitted: Fitted) -> pd.DataFrame:
    import pandas as pd

    names = pd.Index(list(fitted.graph.entities), name="entity")
    return pd.DataFrame(_vectors(fitted).numpy(), names, copy=True)


def similar(fitted: Fitted, entity: str, k: int) -> pd.DataFrame:
    import pandas as pd

    check_count(k)
    own, vectors = fitted.graph.entities.index(entity), normalize(_vectors(fitted))
    if not vectors[own].any():
        raise InputError(f"{quote(entity)} has no vector: the model learned no fact about it.")
    is_other = vectors.any(1).index_fill_(0, torch.tensor(own), False)
    similarity, order = (vectors @ vectors[own]).clamp(-1, 1).sort(descending=True, stable=True)
    similarity, order = similarity[is_other[order]][:k], order[is_other[order]][:k]
    names = fitted.graph.entities.names(order)
    return pd.DataFrame({"entity": names, "similarity": similarity.double().numpy()})


@torch.no_grad()
def _vectors(fitted: Fitted) -> Tensor:
    """Trained ones, if any part has them."""
    for part in sorted(fitted.parts.values(), key=lambda part: not part.memorises):
        if isinstance(part, HasVectors):
            return part.entity_vectors().cpu()
    raise InputError(
        f"This {quote(fitted.recipe.method.name)} model offers no vector for an entity. The "
        "default method has vectors, and so has complex."
    )
