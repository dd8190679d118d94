"""N-Triples, Turtle, N-Quads and TriG. Importing this needs the `rdf` extra.

An IRI's name is the IRI, and a literal's is its N-Triples form. Any other name is written as an
IRI in `NAMESPACE`, so both ways lose nothing.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from itertools import count
from typing import Any
from urllib.parse import quote as percent_encode
from urllib.parse import unquote as percent_decode

import torch

from refactor_kg.errors import InputError
from refactor_kg.extras import needs_extra
from refactor_kg.facts.fact import fact_names
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import clean, quote
from refactor_kg.facts.numbering import without_duplicates
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.files import decoded
from refactor_kg.io.sources import InputFile
from refactor_kg.tables.labels_and_types import LabelsAndTypes

with needs_extra("rdf", "pyoxigraph", "RDF"):
    import pyoxigraph as ox

NAMESPACE = "urn:refactor-kg:name/"

_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_VAGUE_TYPE = re.compile(r"http://www\.w3\.org/.*#(NamedIndividual|Thing|Resource)")
# It ends the lines that hold a graph's labels and types, so that they don't come back as facts.
_NO_FACT = " # A label or type, and no fact."
_NO_FACT_LINE = re.compile(rf"(?<![^\r\n])[<_][^\r\n]*{_NO_FACT}[ \t]*(?![^\r\n])")
_SCOPED_BLANK_NODE = re.compile(r"_:.+[.-][0-9a-f]{16}")
_OPEN_IRI = re.compile(r"<[^<\n]*(\n|\s<)")
_HEX_LABEL = re.compile(r"_:[0-9a-f]+")  # What the parser draws at random for `[]` and lists.


def read_rdf(
    file: InputFile, encoding: str, literals: bool, shared_blanks: bool, described: LabelsAndTypes
) -> Rows:
    """The facts. What `rdfs:label` and `rdf:type` say goes into `described` too."""
    text, source = decoded(file.content, file.path, encoding), str(file.path)
    remarks = _NO_FACT_LINE.findall(text) if _NO_FACT in text else []
    text = _NO_FACT_LINE.sub("", text) if remarks else text
    terms = _with_scoped_blank_nodes(_parsed(text, file.suffix, source), text, shared_blanks)
    for rows in (terms, _parsed("\n".join(remarks), ".nt", source)):
        labels, types = _labels_and_types(rows.with_texts(list(map(_name, rows.texts))))
        described.labels |= labels
        described.relation_labels |= labels
        described.types |= types
    if not literals and len(terms):
        is_literal = torch.tensor([term.startswith('"') for term in terms.texts])
        terms = terms.keep(terms.width * ~is_literal[terms.column(2)])
    return terms.with_texts([_name(term) for term in terms.texts])


def rdf_bytes(graph: KnowledgeGraph, suffix: str) -> bytes:
    head, relation, tail = graph.triples("RDF").T.tolist()
    objects = [_term(name) for name in graph.entities]
    subjects = list(map(_subject, graph.entities))
    predicates = [_iri(name) for name in graph.relations]
    rows = zip(head, relation, tail, strict=True)
    triples = (ox.Triple(subjects[h], predicates[r], objects[t]) for h, r, t in rows)
    content = ox.serialize(triples, format=_format(suffix), prefixes={"": NAMESPACE}) or b""
    return content + "".join(f"{triple} .{_NO_FACT}\n" for triple in _descriptions(graph)).encode()


def _descriptions(graph: KnowledgeGraph) -> Iterator[ox.Triple]:
    """The labels and types that the graph's own facts don't state."""
    stating = graph.relations.ids([_LABEL, _TYPE]).to(graph.fact_type.device)
    said = graph.with_table(graph.table[torch.isin(graph.fact_type, stating)]).facts()
    labels, types = _labels_and_types(Rows.collect(enumerate(map(fact_names, said)), ""))
    for name, label in {**graph.relation_labels, **graph.labels}.items():
        if labels.get(name) != label:
            yield ox.Triple(_subject(name), ox.NamedNode(_LABEL), ox.Literal(label))
    for name, kind in graph.types.items():
        if types.get(name) != kind:
            yield ox.Triple(_subject(name), ox.NamedNode(_TYPE), _iri(kind))


def _subject(name: str) -> Any:
    return _in_namespace(name) if isinstance(term := _term(name), ox.Literal) else term


def _format(suffix: str) -> Any:
    return ox.RdfFormat.from_extension(suffix[1:])


def _parsed(text: str, suffix: str, source: str) -> Rows:
    """Leniently, because published dumps have IRIs and language tags that aren't quite valid."""
    triples = ox.parse(text, _format(suffix), base_iri=NAMESPACE, lenient=True)
    try:
        terms = Rows.collect(_terms(triples, source), f"{source}, triple")
    except SyntaxError as error:
        cause = error.msg.partition(": ")[2] or error.msg
        raise InputError(
            f"{source}, line {error.lineno}: this isn't valid {_format(suffix).name}: {cause}."
        ) from None
    is_open = torch.tensor([bool(_OPEN_IRI.match(term)) for term in terms.texts])
    terms.refuse(is_open[terms.code].view(-1, 3).any(1), "has an IRI without its closing >.")
    return terms


def _labels_and_types(facts: Rows) -> tuple[dict[str, str], dict[str, str]]:
    """Of several labels, an English or untagged one; of several types, the commonest."""

    def pairs(relation: str) -> list[list[str]]:
        if relation not in facts.texts:
            return []
        found = facts.code.view(-1, 3)[facts.column(0) == facts.texts.index(relation), 1:]
        return [[facts.texts[head], facts.texts[tail]] for head, tail in found.tolist()]

    labels = [(name, text) for name, term in pairs(_LABEL) if (text := _literal(term)) is not None]
    labels.sort(key=lambda pair: (pair[1].language or "en").partition("-")[0] != "en")
    types = [(name, kind) for name, kind in pairs(_TYPE) if not kind.startswith(("_:", '"'))]
    count = Counter(kind for _, kind in types if not _VAGUE_TYPE.fullmatch(kind))
    types.sort(key=lambda pair: -count[pair[1]])
    texts = [(name, text.value) for name, text in labels if text.value.strip()]
    return dict(reversed(texts)), dict(reversed(types))


def _literal(name: str) -> ox.Literal | None:
    if name.startswith('"'):
        with suppress(SyntaxError, ValueError):
            term = next(ox.parse(f"<s:> <p:> {name} .", _format(".nt"), lenient=True)).object
            if isinstance(term, ox.Literal) and str(term) == name:
                return term
    return None


def _terms(triples: Iterable[ox.Quad], source: str) -> Iterator[NumberedRow]:
    for number, triple in enumerate(triples, 1):
        tail = triple.object
        if isinstance(tail, ox.Triple):
            raise InputError(
                f"{source}, triple {number}: {quote(str(tail))} is a triple inside a triple, "
                "which can't be an entity. Remove the statements about statements."
            )
        yield number, (str(triple.predicate), str(triple.subject), str(tail))


def _with_scoped_blank_nodes(terms: Rows, text: str, shared: bool) -> Rows:
    """A blank node belongs to its file, so its name ends in a digest of the file's triples."""
    blank = [i for i, term in enumerate(terms.texts) if term.startswith("_:")]
    if not blank:
        return terms
    texts, written, numbers = list(terms.texts), set(_HEX_LABEL.findall(text)), count(1)
    anonymous = {i for i in blank if _HEX_LABEL.fullmatch(texts[i]) and texts[i] not in written}
    for i in sorted(anonymous):
        texts[i] = f"_:b{next(numbers)}"
    digest = _digest(replace(terms, texts=texts))
    for i in blank:
        if i in anonymous:
            texts[i] += f"-{digest}"
        elif not shared and not _SCOPED_BLANK_NODE.fullmatch(texts[i]):
            texts[i] += f".{digest}"
    return replace(terms, texts=texts)


def _digest(terms: Rows) -> str:
    distinct = without_duplicates(FactTable(terms.column(0), terms.ptr, terms.code))
    codes = distinct.member.numpy().astype("<i8").tobytes()
    return blake2b("\n".join(terms.texts).encode() + codes, digest_size=8).hexdigest()


def _name(term: str) -> str:
    if not term.startswith("<"):
        return term
    iri = term[1:-1]
    name = clean(percent_decode(iri.removeprefix(NAMESPACE))) if iri.startswith(NAMESPACE) else ""
    return name or iri


def _term(name: str) -> Any:
    """The term that `read_rdf` gives this name."""
    with suppress(SyntaxError, ValueError):
        if _SCOPED_BLANK_NODE.fullmatch(name):
            return ox.BlankNode(name.removeprefix("_:"))
    return _literal(name) or _iri(name)


def _iri(name: str) -> ox.NamedNode:
    if ":" in name and not name.startswith(NAMESPACE):
        with suppress(ValueError):
            return ox.NamedNode(name)
    return _in_namespace(name)


def _in_namespace(name: str) -> ox.NamedNode:
    return ox.NamedNode(NAMESPACE + percent_encode(name, safe=""))
