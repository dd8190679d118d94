"""The methods of `LinkPredictor` and `Recommender`, and what it takes to add one.

An instance of a method holds its hyper-parameters.
"""

from refactor_kg.models.base.method import Method
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.base.registry import METHODS, RECOMMENDERS, register
from refactor_kg.models.conditional.method import Conditional
from refactor_kg.models.conditional.network import ConditionalNetwork
from refactor_kg.models.embeddings.factorization import ComplEx, DistMult, distmult_scorer
from refactor_kg.models.embeddings.hype import HypE, PositionalEmbeddings
from refactor_kg.models.embeddings.ram import RAM, RoleAwareEmbeddings
from refactor_kg.models.energies.neuran import AxiomScorer, NeuRAN
from refactor_kg.models.energies.pyg import OwnLossScorer, PyG
from refactor_kg.models.energies.translation import TransE, TransH, translation_scorer
from refactor_kg.models.ensemble.hybrid import Hybrid
from refactor_kg.models.hypergraph.method import HypergraphGNN
from refactor_kg.models.hypergraph.network import HypergraphNetwork
from refactor_kg.models.hypermln.method import HyperMLN
from refactor_kg.models.hypermln.variational_em import VariationalEM, VariationalRules
from refactor_kg.models.pretrained.method import Pretrained
from refactor_kg.models.pretrained.scorer import PretrainedScorer
from refactor_kg.models.query2box.method import Boxes, Query2Box
from refactor_kg.models.recommending.affinity import Affinity, AffinityScorer
from refactor_kg.models.recommending.kprn import KPRN, PathNetwork
from refactor_kg.models.recommending.pgpr import PGPR, PolicyScorer
from refactor_kg.models.recommending.ripplenet import RippleNet, RippleScorer
from refactor_kg.models.refactor.method import ReFactor
from refactor_kg.models.refactor.regimes import refactor_scorer
from refactor_kg.models.rules.method import Rules
from refactor_kg.models.rules.scorer import RuleScorer
from refactor_kg.training import Plan, Scorer, Trainable

__all__ = [
    "KPRN",
    "METHODS",
    "PGPR",
    "RAM",
    "RECOMMENDERS",
    "Affinity",
    "ComplEx",
    "Conditional",
    "DistMult",
    "Hybrid",
    "HypE",
    "HyperMLN",
    "HypergraphGNN",
    "Method",
    "NeuRAN",
    "Plan",
    "Pretrained",
    "PyG",
    "Query2Box",
    "ReFactor",
    "Recipe",
    "RippleNet",
    "Rules",
    "Scorer",
    "Trainable",
    "TransE",
    "TransH",
    "register",
]

register(Hybrid)
register(Pretrained, PretrainedScorer)
register(Conditional, ConditionalNetwork)
register(Rules, RuleScorer)
register(ReFactor, refactor_scorer)
register(DistMult, distmult_scorer)
register(ComplEx, distmult_scorer)
register(TransE, translation_scorer)
register(TransH, translation_scorer)
register(NeuRAN, AxiomScorer)
register(PyG, OwnLossScorer)
register(RAM, RoleAwareEmbeddings)
register(HypE, PositionalEmbeddings)
register(HypergraphGNN, HypergraphNetwork)
register(HyperMLN)
register(VariationalEM, VariationalRules)
register(Query2Box, Boxes)
register(Affinity, AffinityScorer)
register(KPRN, PathNetwork)
register(PGPR, PolicyScorer)
register(RippleNet, RippleScorer)
