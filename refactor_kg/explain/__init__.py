"""Why a fact has its probability, as text, data and pictures."""

from refactor_kg.explain.explanation import Explanation
from refactor_kg.explain.paths import Path
from refactor_kg.explain.reasons import Grounding, Part, RuleContribution

__all__ = ["Explanation", "Grounding", "Part", "Path", "RuleContribution"]
