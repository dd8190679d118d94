"""The methods that `Recommender` takes."""

from refactor_kg.models.recommending.affinity import Affinity
from refactor_kg.models.recommending.kprn import KPRN
from refactor_kg.models.recommending.scorer import ItemMethod

__all__ = ["KPRN", "RECOMMENDERS", "Affinity", "ItemMethod"]

RECOMMENDERS: dict[str, type[ItemMethod]] = {method.name: method for method in (Affinity, KPRN)}
