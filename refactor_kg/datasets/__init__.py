"""Public benchmarks, downloaded on first use, and a generated world that needs no download."""

from refactor_kg.datasets.dataset import Dataset
from refactor_kg.datasets.inductive import ILPC, GraIL, InGram
from refactor_kg.datasets.lastfm import LastFM
from refactor_kg.datasets.markov_logic import ExpressGNN, Smokers
from refactor_kg.datasets.nary import NAry
from refactor_kg.datasets.transductive import Descriptions, Noise, Transductive
from refactor_kg.datasets.world import PlantedRule, World, generate_world

__all__ = [
    "ILPC",
    "Dataset",
    "Descriptions",
    "ExpressGNN",
    "GraIL",
    "InGram",
    "LastFM",
    "NAry",
    "Noise",
    "PlantedRule",
    "Smokers",
    "Transductive",
    "World",
    "generate_world",
]
