"""The words that head the columns of tables, and the fields that they stand for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from refactor_kg.facts.names import clean

# For each field: the words that leave no doubt, then those that count only without a better one.
_WORDS = {
    "head": ("head subject source startnode", "src sub subj from start node1 origin x h s"),
    "tail": ("tail object target endnode", "dst dest destination tgt obj to end node2 y t o"),
    "relation": (
        "relation predicate",
        "relationship rel metaedge interaction edgetype edgelabel pred property attribute",
        "type label kind edge r p",
    ),
    "user": ("user", "uid customer client member visitor listener reader viewer buyer"),
    "item": (
        "item",
        "iid product article sku movie film book song track artist game video",
        "title",
    ),
    "id": ("id", "identifier node entity ent uri iri curie"),
    "label": ("name label title", "nodename nodelabel entityname entitylabel entname relname"),
    "type": ("labels", "type kind category class nodetype entitytype"),
    "negated": ("negated negation isnegated negative isnegative", "qualifier"),
    "truth": ("label truth istrue verdict",),
    "weight": ("weight confidence probability", "score value strength count"),
    "remark": ("description note comment evidence date time timestamp textunit humanreadable",),
}
# A word may have one of these endings. Of `x_id` and `x_name`, the second labels the first.
_LABEL_ENDINGS, _TYPE_ENDINGS = ("name", "label", "title"), ("type", "kind", "category", "labels")
_ID_ENDINGS = ("", "id", "s", "ids", "node", "nodeid", "entity", "entityid", "uri", "curie")
_ENDINGS = (*_ID_ENDINGS, *_LABEL_ENDINGS, "nodename", "entityname", "index", "idx")
# The same three in German, French, Spanish, Portuguese, Italian and Chinese, as weaker words.
_TRANSLATIONS = {
    "head": "subjekt sujet sujeto sujeito soggetto 头实体 主语",
    "relation": "prädikat beziehung prédicat predicado relación relação predicato relazione"
    " 关系 谓语",
    "tail": "objekt objet objeto oggetto 尾实体 宾语",
}
_PAIRS = "head/tail subject/object source/target startnode/endnode"
_WEAKER_PAIRS = "src/dst subj/obj sub/obj from/to start/end node1/node2 x/y h/t s/o"

_NEO4J = {":start_id": "startnode", "_start": "startnode", ":end_id": "endnode", "_end": "endnode"}
_NEO4J |= {":type": "relation", "_type": "relation", ":label": "labels", ":id": "id"}
_DATA_TYPE = re.compile(r":(token|token_seq|float|double|string|int|long|boolean)(\[\])?$")
_ID_SPACE = re.compile(r"(?i:ID)\((.+)\)$")
_NUMBERED_ENTITY = re.compile(r"entity(\d{1,3})")


class Word(NamedTuple):
    """What a label means for one field. The lowest `tier`, and then `ending`, is preferred."""

    tier: int
    ending: int
    stem: str


def _all_spellings() -> dict[str, dict[str, Word]]:
    table: dict[str, dict[str, Word]] = defaultdict(dict)
    for field, tiers in _WORDS.items():
        endings = (*_ENDINGS, "type") if field == "relation" else _ENDINGS
        for (rank, ending), (tier, stems) in product(enumerate(endings), enumerate(tiers)):
            for stem in f"{stems} {_TRANSLATIONS.get(field, '') * (tier == 1)}".split():
                # "ts" is no plural, and Neo4j's "labels" are a node's types.
                if ending != "s" or (len(stem) > 2 and stem != "label"):
                    table[stem + ending].setdefault(field, Word(tier, rank, stem))
    return dict(table)


_SPELLINGS = _all_spellings()


def folded(label: object) -> str:
    """A label as it is compared with one that the caller names."""
    return clean(str(label)).casefold()


@lru_cache(maxsize=1024)
def key_of(label: str) -> str:
    """Without case, punctuation or a declared type: "headid" for "Head_ID:token"."""
    text = _DATA_TYPE.sub("", re.sub(r"\(.*\)$", "", label.casefold().strip("\ufeff ")))
    tagged = text[max(0, text.rfind(":")) :]
    return _NEO4J.get(text if tagged == ":type" else tagged) or re.sub(r"[\W_]", "", text)


def meanings(label: str) -> dict[str, Word]:
    key = key_of(label)
    if numbered := _NUMBERED_ENTITY.fullmatch(key):
        return {f"entity_{int(numbered[1])}": Word(0, 0, key)}
    return _SPELLINGS.get(key, {})


def columns_of(field: str, header: Sequence[str]) -> list[tuple[Word, int]]:
    """The columns that may hold a field, best first. A field without words goes by its name."""
    if field in ("head", "tail"):
        return _ends(header)[field == "tail"]
    own = Word(0, 0, field)
    words = (own if key_of(label) == field else meanings(label).get(field) for label in header)
    found = sorted((word, at) for at, word in enumerate(words) if word)
    has_initials = field == "relation" and any(len(w.stem) == 1 for w, _ in _ends(header)[0])
    return [(word, at) for word, at in found if len(word.stem) > 1 or has_initials]


def companions(header: Sequence[str], at: int) -> tuple[int | None, int | None]:
    """The columns with this one's labels and types: `x_name` and `x_type` for `x_id`."""
    keys = [key_of(label) if place != at else "" for place, label in enumerate(header)]
    stems = [word.stem for word in meanings(header[at]).values()] or [key_of(header[at])]
    label, kind = (
        next((keys.index(s + end) for end in endings for s in stems if s + end in keys), None)
        for endings in (_LABEL_ENDINGS, _TYPE_ENDINGS)
    )
    return label, kind


def id_space(label: str) -> str:
    """In Neo4j's `:START_ID(Actor)`, the actors have ids of their own."""
    return found[1] if (found := _ID_SPACE.search(label)) else ""


def _ends(header: Sequence[str]) -> tuple[list[tuple[Word, int]], list[tuple[Word, int]]]:
    """Words that belong together win, so in `from, to, type, source` the source is an extra."""
    labels, ends = [meanings(label) for label in header], ("head", "tail")
    heads, tails = ([(m[end], at) for at, m in enumerate(labels) if end in m] for end in ends)
    pairs = []
    for (head, head_at), (tail, tail_at) in product(heads, tails):
        pair = f"{head.stem}/{tail.stem}"
        is_usual = pair in f"{_PAIRS} {_WEAKER_PAIRS}".split()
        if min(len(head.stem), len(tail.stem)) == 1:
            # Initials are common names too, so they need an ending or a third one.
            has_third = pair != "x/y" and any("relation" in label for label in labels)
            if not (is_usual and (head.ending or has_third)):
                continue
        rank = max(head.tier, tail.tier), 100 * (not is_usual) + head.ending + tail.ending
        pairs.append((rank, head.stem, head_at, tail.stem, tail_at))
    best = [pair for pair in pairs if pair[0] == min(pairs)[0]]
    return (
        list(dict.fromkeys((Word(*rank, stem), at) for rank, stem, at, _, _ in best)),
        list(dict.fromkeys((Word(*rank, stem), at) for rank, _, _, stem, at in best)),
    )
