"""Facts below the level of a graph: their names, their text, and their ids as tensors."""

from refactor_kg.facts.fact import Fact, FactLike, as_fact
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.vocabulary import Vocabulary

__all__ = ["Fact", "FactLike", "FactTable", "Vocabulary", "as_fact"]
