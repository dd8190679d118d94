"""Layers for any PyG model: tensors in, tensors out."""

from refactor_kg.nn.axioms.layers import (
    AsymmetricAxiom,
    DisjointAxiom,
    DomainAxiom,
    IrreflexiveAxiom,
    RangeAxiom,
)
from refactor_kg.nn.axioms.neuran import NeuRAN
from refactor_kg.nn.conv.conditional_conv import ConditionalConv
from refactor_kg.nn.conv.mean_field_conv import MeanFieldConv
from refactor_kg.nn.conv.refactor_conv import ReFactorConv
from refactor_kg.nn.conv.refactor_hypergraph_conv import ReFactorHypergraphConv
from refactor_kg.nn.conv.relational_hypergraph_conv import RelationalHypergraphConv
from refactor_kg.nn.conv.role_conv import RoleConv
from refactor_kg.nn.conv.state_cache import StateCache
from refactor_kg.nn.explainers import extend_explainers
from refactor_kg.nn.kge.boxes import Box, BoxIntersection, BoxProjection
from refactor_kg.nn.kge.translation import TransE, TransH
from refactor_kg.nn.loading.fact_loader import FactLoader
from refactor_kg.ops import Hypergraph, pass_messages
from refactor_kg.ops.dense.boxes import box_distances

__all__ = [
    "AsymmetricAxiom",
    "Box",
    "BoxIntersection",
    "BoxProjection",
    "ConditionalConv",
    "DisjointAxiom",
    "DomainAxiom",
    "FactLoader",
    "Hypergraph",
    "IrreflexiveAxiom",
    "MeanFieldConv",
    "NeuRAN",
    "RangeAxiom",
    "ReFactorConv",
    "ReFactorHypergraphConv",
    "RelationalHypergraphConv",
    "RoleConv",
    "StateCache",
    "TransE",
    "TransH",
    "box_distances",
    "pass_messages",
]

extend_explainers()
