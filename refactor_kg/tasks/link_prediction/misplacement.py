"""What to say of an entity in a slot that its type never fills, as when two are swapped."""

from torch import Tensor

from refactor_kg.facts import Fact
from refactor_kg.facts.fact_table import NO_ENTITY
from refactor_kg.logic.labels import Labels
from refactor_kg.tasks.fitted import Fitted


def misplacement(fitted: Fitted, relation: Tensor, rows: Tensor) -> str:
    """For the first such entity in these facts or queries, or "" if there is none."""
    found = fitted.type_ban.misplaced(relation, rows).nonzero()
    if not len(found):
        return ""
    graph, (index, position) = fitted.graph, found[0].tolist()
    relation, row = relation[index : index + 1], rows[index : index + 1]
    name = graph.entities[int(row[0, position])]
    kind, label = graph.entities.label(graph.types[name]), graph.entities.label(name)
    text = f"nothing of the type {kind} fills the slot of {label}."
    swapped = row[:, :2].flip(1)
    if graph.arity[int(relation)] != 2 or fitted.type_ban.misplaced(relation, swapped).any():
        return text
    names = (None if own == NO_ENTITY else graph.entities[own] for own in swapped[0].tolist())
    meant = Fact(graph.relations[int(relation)], *names)
    return f"{text} Did you mean {Labels.of(graph).text(meant)}?"
