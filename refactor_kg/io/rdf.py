"""N-Triples and Turtle. Importing this needs the `rdf` extra.

An IRI's name is the IRI, and a literal's is its N-Triples form. Any other name is written as an
IRI in `NAMESPACE`, so both ways lose nothing.
"""

import re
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
from refactor_kg.facts.fact_table import FactTable
from refactor_kg.facts.names import clean, quote
from refactor_kg.facts.numbering import without_duplicates
from refactor_kg.facts.rows import NumberedRow, Rows
from refactor_kg.graph.knowledge_graph import KnowledgeGraph
from refactor_kg.io.input_file import InputFile

with needs_extra("rdf", "pyoxigraph", "RDF"):
    import pyoxigraph as ox

NAMESPACE = "urn:refactor-kg:name/"

_FORMATS = {".nt": ox.RdfFormat.N_TRIPLES, ".ttl": ox.RdfFormat.TURTLE}
_SCOPED_BLANK_NODE = re.compile(r"_:.+[.-][0-9a-f]{16}")
_HEX_LABEL = re.compile(r"_:[0-9a-f]+")  # What the parser draws at random for `[]` and lists.


def read_rdf(file: InputFile, literals: bool, shared_blank_nodes: bool) -> Rows:
    text, source, suffix = "".join(file.lines()), str(file.path), file.suffix
    triples = ox.parse(text, _FORMATS[suffix], base_iri=NAMESPACE)
    try:
        terms = Rows.collect(_terms(triples, source), f"{source}, triple")
    except SyntaxError as error:
        cause = error.msg.partition(": ")[2] or error.msg
        raise InputError(
            f"{source}, line {error.lineno}: this isn't valid {_FORMATS[suffix].name}: {cause}."
        ) from None
    terms = _with_scoped_blank_nodes(terms, text, shared_blank_nodes)
    if not literals and len(terms):
        is_literal = torch.tensor([term.startswith('"') for term in terms.texts])
        terms = terms.keep(terms.width * ~is_literal[terms.column(2)])
    return terms.with_texts([_name(term) for term in terms.texts])


def rdf_bytes(graph: KnowledgeGraph, suffix: str) -> bytes:
    head, relation, tail = graph.triples("RDF").T.tolist()
    objects = [_term(name) for name in graph.entities]
    subjects = [
        _in_namespace(name) if isinstance(term, ox.Literal) else term
        for name, term in zip(graph.entities, objects, strict=True)
    ]
    predicates = [_iri(name) for name in graph.relations]
    rows = zip(head, relation, tail, strict=True)
    triples = (ox.Triple(subjects[h], predicates[r], objects[t]) for h, r, t in rows)
    return ox.serialize(triples, format=_FORMATS[suffix], prefixes={"": NAMESPACE}) or b""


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
        if name.startswith('"'):
            literal = next(ox.parse(f"<s:> <p:> {name} .", ox.RdfFormat.N_TRIPLES)).object
            if str(literal) == name:
                return literal
    return _iri(name)


def _iri(name: str) -> ox.NamedNode:
    if ":" in name and not name.startswith(NAMESPACE):
        with suppress(ValueError):
            return ox.NamedNode(name)
    return _in_namespace(name)


def _in_namespace(name: str) -> ox.NamedNode:
    return ox.NamedNode(NAMESPACE + percent_encode(name, safe=""))
