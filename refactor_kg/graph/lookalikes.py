"""Names that differ only in case, spacing or punctuation."""

import re
from collections import defaultdict
from collections.abc import Iterator

from torch import Tensor

from refactor_kg.facts.names import without_styling
from refactor_kg.facts.numbering import NumberedFacts
from refactor_kg.facts.vocabulary import Vocabulary

# Signs such as + and # aren't here: C, C++ and C# are three things.
_SEPARATOR = r"""[\s_.,;:!?'"`()\[\]{}/\\\-«»\u2010-\u2027]"""
# The group keeps what makes another number: 1.5 isn't 15, and -5 isn't 5.
_IGNORED = re.compile(rf"((?<=\d){_SEPARATOR}+(?=\d)|(?<!\w)[-.](?=\d))|{_SEPARATOR}")


def lookalikes(facts: NumberedFacts) -> list[tuple[str, str]]:
    """Each spelling, with the one of its group that most facts use."""
    arity = dict(zip(facts.relations, facts.arity.tolist(), strict=True))
    same_as: dict[str, str] = {}
    usual_relation = {}
    for key, (usual, *others) in _groups(facts.relations, facts.table.relation):
        same_as |= {name: usual for name in others if arity[name] == arity[usual]}
        usual_relation[key] = usual
    for key, group in _groups(facts.entities, facts.table.member):
        # A name has one row, so entities that are spelled like relations follow those.
        usual = usual_relation.get(key, group[0])
        same_as |= {name: usual for name in group if name != usual}
    return list(same_as.items())


def _groups(names: Vocabulary, used: Tensor) -> Iterator[tuple[str, list[str]]]:
    """Those of several spellings, the most used first."""
    by_key = defaultdict(list)
    uses = used.cpu().bincount(minlength=len(names))
    for name in names.names(uses.argsort(descending=True, stable=True)):
        by_key[_IGNORED.sub(r"\1", without_styling(name)) or name].append(name)
    return ((key, group) for key, group in by_key.items() if len(group) > 1)
