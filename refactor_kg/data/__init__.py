"""Facts and graphs by name, and the ways to read, write, build and split them."""

from refactor_kg.data import datasets
from refactor_kg.data.fact import Fact, FactLike, as_fact
from refactor_kg.data.fact_table import FactTable
from refactor_kg.data.graph import KnowledgeGraph
from refactor_kg.data.reading import read_facts
from refactor_kg.data.vocabulary import Vocabulary
from refactor_kg.data.writing import write_facts

__all__ = [
    "Fact",
    "FactLike",
    "FactTable",
    "KnowledgeGraph",
    "Vocabulary",
    "as_fact",
    "datasets",
    "read_facts",
    "write_facts",
]
