"""Node features by entity name."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from refactor_kg.errors import InputError, warn
from refactor_kg.extras import needs_extra
from refactor_kg.facts.names import as_names, quote, quote_some
from refactor_kg.facts.vocabulary import UNKNOWN, Vocabulary

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class TextEncoder(Protocol):
    def encode(self, texts: list[str], /) -> Any:
        """One vector for each text."""


def feature_matrix(entities: Vocabulary, features: Mapping[str, Any]) -> Tensor:
    """`[entities, width]`. An entity that the mapping lacks gets zeros."""
    given = {i: _vector(entities[i], value) for i, value in _by_id(entities, features).items()}
    if not given:
        raise InputError("The mapping of features is empty.")
    first, width = next((i, len(vector)) for i, vector in given.items())
    x = np.zeros((len(entities), width), np.float32)
    for entity, vector in given.items():
        if len(vector) != width:
            raise InputError(
                f"{quote(entities[entity])} has {len(vector)} features, "
                f"but {quote(entities[first])} has {width}."
            )
        x[entity] = vector
    if missing := [name for i, name in enumerate(entities) if i not in given]:
        warn(f"No features for {quote_some(missing)}: they get zeros.")
    return torch.from_numpy(x)


def text_matrix(entities: Vocabulary, texts: Mapping[str, str], model: str | TextEncoder) -> Tensor:
    """Each entity's encoded description, or its encoded name if it has none."""
    from refactor_kg.tables.frames import cell_text

    given = {i: cell_text(text).strip() for i, text in _by_id(entities, texts).items()}
    vectors = _encoder(model).encode([given.get(i) or name for i, name in enumerate(entities)])
    return torch.from_numpy(_floats(vectors, "The text model's output"))


def merged_features(
    first: Tensor | None, second: Tensor | None, second_ids: Tensor, num_entities: int
) -> Tensor | None:
    """The features of a union of graphs: the first's, and the second's where those are zero."""
    given = first if first is not None else second
    if given is None:
        return None
    x = given.new_zeros(num_entities, given.size(1))
    if first is not None:
        x[: len(first)] = first
    if second is not None:
        if second.size(1) != x.size(1):
            raise InputError(f"One graph has {x.size(1)} features, the other {second.size(1)}.")
        ids = second_ids.to(x.device)
        x[ids] = x[ids].where(x[ids].any(1, keepdim=True), second.to(x))
    return x


def _by_id(entities: Vocabulary, mapping: Any) -> dict[int, Any]:
    """The values of the graph's entities. One mapping may serve several graphs, so others go."""
    if hasattr(mapping, "columns"):  # A DataFrame, whose items would be its columns.
        pairs = list(zip(mapping.index, mapping.to_numpy(), strict=True))
    elif hasattr(mapping, "items"):
        pairs = list(mapping.items())
    else:
        raise InputError(f"Expected a mapping from entity names, not {quote(mapping)}.")
    names = Vocabulary(as_names(name for name, _ in pairs), "entity")
    ids = entities.ids(names).tolist()
    values = {i: value for i, (_, value) in zip(ids, pairs, strict=True) if i != UNKNOWN}
    if pairs and not values:
        raise InputError(
            f"The mapping names {quote_some(names)}, but the graph has none of them: its "
            f"entities are {quote_some(entities)}."
        )
    return values


def _vector(name: str, value: Any) -> np.ndarray:
    vector = np.atleast_1d(_floats(value, f"The features of {quote(name)}"))
    if vector.ndim != 1 or not len(vector):
        raise InputError(f"The features of {quote(name)} must be a vector, not {quote(value)}.")
    return vector


def _floats(value: Any, what: str) -> np.ndarray:
    try:
        plain = value.detach().float().cpu() if isinstance(value, Tensor) else value
        with np.errstate(over="ignore"):
            floats = np.asarray(plain).astype(np.float32)
        if np.isfinite(floats).all():
            return floats
    except TypeError, ValueError, OverflowError, RuntimeError:
        pass
    raise InputError(f"{what} must be finite numbers, not {quote(value)}.")


def _encoder(model: str | TextEncoder) -> TextEncoder:
    if not isinstance(model, str):
        if not hasattr(model, "encode"):
            raise InputError(f"model must be a name or have .encode(texts), not {quote(model)}.")
        return model
    with needs_extra("text", "sentence-transformers", "with_text"):
        from sentence_transformers import SentenceTransformer
    try:
        return SentenceTransformer(model)
    except (OSError, ValueError) as error:
        raise InputError(f"Can't load the text model {quote(model)}: {error}") from error
