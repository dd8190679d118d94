"""Labels and types: from the columns beside a fact's, and from tables of nodes or relations."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

import torch

from refactor_kg.errors import InputError, warn
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.facts.rows import EMPTY, Rows
from refactor_kg.tables.facts import FactColumns
from refactor_kg.tables.schema import Known, Schema
from refactor_kg.tables.table import NO_COLUMN, Table
from refactor_kg.tables.words import columns_of, companions, id_space, key_of

NODES = Schema("a name and its label", (("id", "label"), ("label",), ("type",)), False)

_FIRST_LABEL = re.compile(r"[^:;|,\[\]'\"]+")  # Of Neo4j's ":Person:Actor" or "Person;Actor".
_TAGGED_TEXT = re.compile(r"'((?:[^'\\]|\\.)+)'@[a-z]{2,3}(-\w+)*(\|.*)?")  # KGTK's 'Ada'@en.


@dataclass
class LabelsAndTypes:
    labels: dict[str, str] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    relation_labels: dict[str, str] = field(default_factory=dict)

    def add_facts(self, parts: Sequence[FactColumns], known: Known) -> list[Rows]:
        """Each part's facts. If ids restart in each type, they become names such as "drug:7"."""
        described = [_DescribedEntities.of(part) for part in parts]
        types: dict[str, str] = {}
        restart, mixed = False, dict[str, None]()
        for found in filter(None, described):
            for name, kind, qualified in found.entities:
                differs = bool(name and kind) and types.setdefault(name, kind) != kind
                if qualified != name:
                    restart |= differs or qualified in known
                elif differs:
                    mixed[name] = None
        if mixed:
            message = (
                f"These names have several types, but are one entity each: {quote_some(mixed)}."
            )
            warn(message)
        return [
            (self._add_entities(part.rows, found, restart) if found else part.rows).trimmed()
            for part, found in zip(parts, described, strict=True)
        ]

    def add_listed_nodes(self, parts: Sequence[FactColumns], entities: Container[str]) -> None:
        for part in parts:
            if part.nodes:
                self.add_nodes(replace(part.nodes, schema=NODES), entities)

    def add_nodes(self, table: Table, names: Container[str], of_relations: bool = False) -> int:
        """How many of the names the table describes."""
        table = table.lenient()
        key, label, kind = _node_columns(table, names)
        space = id_space(table.header[key]) if table.header else ""
        table.warn_of_missing_values(table.pick([label, kind]))
        kinds = table.texts(kind)
        if kind != NO_COLUMN and key_of(table.header[kind]) == "labels":
            kinds = [found[0] if (found := _FIRST_LABEL.search(text)) else "" for text in kinds]
        rows = defaultdict(list)
        for name, text, kind_name in zip(table.texts(key), table.texts(label), kinds, strict=True):
            scope = space or kind_name
            if (name := f"{scope}:{name}" if f"{scope}:{name}" in names else name) in names:
                rows[name].append((text, kind_name or space, scope))
        for name, found_rows in rows.items():
            alike = [row for row in found_rows if row[2] == self.types.get(name)] or found_rows
            if name.isdecimal() and len({row[2] for row in alike}) > 1:
                raise InputError(
                    f"{table.where}: the id {quote(name)} has several types, and the facts don't "
                    "say which is meant. Give them the columns head_type and tail_type."
                )
            text, kind_name, _ = alike[0]
            if text:
                (self.relation_labels if of_relations else self.labels)[name] = _without_language(
                    text
                )
            if kind_name and not of_relations:
                self.types[name] = kind_name
        return sum(any(found_rows[0][:2]) for found_rows in rows.values())

    def _add_entities(self, rows: Rows, found: _DescribedEntities, restart: bool) -> Rows:
        names = [qualified if restart else name for name, _, qualified in found.entities]
        for name, (_, kind, _), label in zip(names, found.entities, found.labels, strict=True):
            if name and kind:
                self.types.setdefault(name, kind)
            if name and label:
                self.labels.setdefault(name, label)
        self.relation_labels = found.relation_labels | self.relation_labels
        if not restart:
            return rows
        code = torch.cat([rows.column(0)[:, None], len(rows.texts) + found.index], 1)
        return replace(rows, code=code.flatten()).with_texts([*rows.texts, *names])


@dataclass(frozen=True)
class _DescribedEntities:
    """The distinct entities of a table's facts, with what the columns beside them say."""

    entities: list[tuple[str, str, str]]  # The id, its type, and its name if ids restart.
    labels: list[str]
    index: torch.Tensor  # [facts, entities in a fact], into both lists
    relation_labels: dict[str, str]

    @classmethod
    def of(cls, part: FactColumns) -> _DescribedEntities | None:
        if not part.table:
            return None
        table, rows, header = part.table.lenient(), part.rows, part.table.header
        beside = [
            companions(header, at) if at < len(header) else (None, None) for at in part.positions
        ]
        spaces = [id_space(header[at]) if at < len(header) else "" for at in part.positions[1:]]
        (relation_label, *label_at), (_, *type_at) = (
            [NO_COLUMN if at is None or at in part.positions else at for at in places]
            for places in zip(*beside, strict=True)
        )
        if not any(spaces) and {relation_label, *label_at, *type_at} == {NO_COLUMN}:
            return None
        entities: list[tuple[str, str, str]] = []
        labels, index = [], []
        for slot, space in enumerate(spaces):
            said = table.pick([type_at[slot], label_at[slot]])
            kind, label = said.code.view(-1, 2).T
            pairs, inverse = (rows.column(1 + slot) * len(said.texts) + kind).unique(
                return_inverse=True
            )
            index.append(len(entities) + inverse)
            for pair in pairs.tolist():
                name, scope = (
                    rows.texts[pair // len(said.texts)],
                    said.texts[pair % len(said.texts)],
                )
                may_restart = name and (space or (scope and name.isdecimal()))
                scope = space or scope
                entities.append((name, scope, f"{scope}:{name}" if may_restart else name))
            labels += _first_labels(inverse, label, said.texts, len(pairs))
        said = table.pick([relation_label])
        texts = _first_labels(rows.column(0), said.code, said.texts, len(rows.texts))
        named = {name: text for name, text in zip(rows.texts, texts, strict=True) if text}
        return cls(entities, labels, torch.stack(index, 1), named)


def _without_language(label: str) -> str:
    found = _TAGGED_TEXT.fullmatch(label)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else label


def _first_labels(
    group: torch.Tensor, code: torch.Tensor, texts: list[str], size: int
) -> list[str]:
    """One label for each group, which is empty only if all of the group's are."""
    filled = code != EMPTY
    first = code.new_zeros(size).scatter_reduce(
        0, group[filled], code[filled], "amin", include_self=False
    )
    return [_without_language(texts[index]) for index in first.tolist()]


def _node_columns(table: Table, names: Container[str]) -> tuple[int, int, int]:
    """The ids', the labels' and the types'. The first is the column with most of the names."""
    header = table.header
    if not table.form:
        return 0, 1, NO_COLUMN
    ids, labels, types = ([at for _, at in columns_of(f, header)] for f in ("id", "label", "type"))
    labels.sort(key=lambda at: key_of(header[at]) != "name")  # Beside it, `label` is a class.
    others = [at for at in range(len(header)) if at not in (*labels, *types)]

    def matches(at: int) -> int:
        space = id_space(header[at])
        scopes = [space] * len(table) if space else table.texts(types[0] if types else NO_COLUMN)
        pairs = set(zip(table.texts(at), scopes, strict=True))
        return sum(name in names or f"{scope}:{name}" in names for name, scope in pairs)

    # A column without a word for ids may be a count or a year, and so agree with ids by chance.
    likely = max(dict.fromkeys([*ids, *others[:1], *labels]), key=matches, default=0)
    key = likely if matches(likely) else max(others, key=matches, default=likely)
    own_label, own_type = companions(header, key)
    label, kind = (
        next((at for at in found if at is not None and at != key and table.distinct(at)), NO_COLUMN)
        for found in ([own_label, *labels], [own_type, *types])
    )
    return key, label, kind
