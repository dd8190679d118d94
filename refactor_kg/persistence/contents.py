"""What a model file holds, and a graph in that form."""

import json
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from refactor_kg.facts import FactTable, Vocabulary
from refactor_kg.facts.fact_table import offsets
from refactor_kg.graph import KnowledgeGraph

LINK_PREDICTOR, RECOMMENDER, CHECKPOINT = "link_predictor", "recommender", "checkpoint"

Tensors = dict[str, Tensor]


class Contents(NamedTuple):
    settings: dict[str, Any]  # JSON values
    groups: dict[str, Tensors]


class NeedsOtherCode(Exception):
    """The file is whole, but the installed code can't use it. The text follows the file's name."""


def pack_graph(graph: KnowledgeGraph) -> Tensors:
    # Names go in a tensor, because safetensors limits its metadata to 100 MB.
    tensors = {
        "names": _as_json([list(graph.entities), list(graph.relations)]),
        "arity": graph.arity,
        "relation": graph.table.relation.int(),
        "member": graph.table.member.int(),
    }
    if any(texts := [graph.entities.labels, graph.relations.labels, graph.entities.types]):
        tensors["labels"] = _as_json(texts)
    return tensors if graph.x is None else {**tensors, "x": graph.x}


def unpack_graph(tensors: Tensors) -> KnowledgeGraph:
    entities, relations = json.loads(tensors["names"].numpy().tobytes())
    relation, arity = tensors["relation"].long(), tensors["arity"]
    table = FactTable(relation, offsets(arity[relation]), tensors["member"].long())
    names = Vocabulary(entities, "entity"), Vocabulary(relations, "relation")
    graph = KnowledgeGraph.from_ids(table, *names, arity, tensors.get("x"))
    if "labels" not in tensors:
        return graph
    labels, relation_labels, types = json.loads(tensors["labels"].numpy().tobytes())
    return graph.with_labels(labels, relation_labels).with_types(types)


def _as_json(value: Any) -> Tensor:
    text = json.dumps(value, ensure_ascii=False).encode()
    return torch.from_numpy(np.frombuffer(text, np.uint8).copy())
