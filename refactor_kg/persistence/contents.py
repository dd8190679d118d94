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
    names = json.dumps([list(graph.entities), list(graph.relations)], ensure_ascii=False).encode()
    tensors = {
        "names": torch.from_numpy(np.frombuffer(names, np.uint8).copy()),
        "arity": graph.arity,
        "relation": graph.table.relation.int(),
        "member": graph.table.member.int(),
    }
    return tensors if graph.x is None else {**tensors, "x": graph.x}


def unpack_graph(tensors: Tensors) -> KnowledgeGraph:
    entities, relations = json.loads(tensors["names"].numpy().tobytes())
    relation, arity = tensors["relation"].long(), tensors["arity"]
    table = FactTable(relation, offsets(arity[relation]), tensors["member"].long())
    names = Vocabulary(entities, "entity"), Vocabulary(relations, "relation")
    return KnowledgeGraph.from_ids(table, *names, arity, tensors.get("x"))
