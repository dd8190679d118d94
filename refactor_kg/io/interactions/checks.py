"""Misreadings that show once users and items are matched to the graph's entities."""

import re

from torch import Tensor

from refactor_kg.errors import InputError, Remedy, UnknownNameError, warn
from refactor_kg.facts.names import quote_some
from refactor_kg.facts.vocabulary import Vocabulary
from refactor_kg.io.interactions.reading import PAIRS, Interactions
from refactor_kg.tables.ambiguity import doubtful_header, stand_alone

_SWAPPED_RATIO, _FEWEST_MATCHES = 3, 3  # Ids of users may equal entities' by chance.


def check_sides(
    pairs: Interactions, users: Vocabulary, items: Vocabulary, entities: Vocabulary
) -> None:
    """The graph must be about the items, rather than about the users."""
    known_users, known_items = (int((entities.ids(names) >= 0).sum()) for names in (users, items))
    if not known_items:
        raise InputError(
            f"The graph has none of the items, such as {quote_some(items, 3)}; its entities are "
            f"{quote_some(entities, 3)}. Give items the same names in both, and check that "
            "the users' column comes before the items', or pass columns=(1, 0).",
            Remedy.COLUMNS,
        )
    is_lopsided = known_users / len(users) > _SWAPPED_RATIO * known_items / len(items)
    if pairs.order_is_assumed and is_lopsided and known_users >= _FEWEST_MATCHES:
        raise InputError(
            f"The interactions' columns may be swapped: the graph has {known_users:,} of the "
            f"{len(users):,} users, but only {known_items:,} of the {len(items):,} items. Read "
            "them with columns=(1, 0) if the item comes first, or columns=(0, 1) if the user does.",
            Remedy.COLUMNS,
        )


def check_header(pairs: Interactions, is_in_graph: Tensor) -> None:
    """A header of unknown words is a rare kind of row: its names occur nowhere else.

    `is_in_graph` is `[pairs]`, for each row's item.
    """
    rows = pairs.rows
    if not pairs.may_have_header or re.search(r"\d", "".join(rows.cells(0))):
        return
    is_alone = stand_alone(rows) & ~is_in_graph
    if len(rows) > 2 and is_alone[0] and is_alone[1:].float().mean() < 0.5:
        hint = (
            "Neither name recurs, and the graph lacks that item. Options go to read_interactions."
        )
        raise doubtful_header(rows, PAIRS.row, hint=hint)


def warn_of_unknown_items(items: Vocabulary, taken: Vocabulary, entities: Vocabulary) -> None:
    """A listed item that nothing is known about is allowed, but is more likely a typing error."""
    unknown = items.names(((taken.ids(items) < 0) & (entities.ids(items) < 0)).nonzero()[:, 0])
    try:
        if unknown:
            taken.extended(entities).index(unknown[0])
    except UnknownNameError as error:
        warn(
            f"{error} Listed items that are in neither the graph nor the interactions are kept, "
            f"but no path leads to them: {quote_some(unknown)}."
        )
