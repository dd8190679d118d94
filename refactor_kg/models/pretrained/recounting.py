"""A graph's rules after a few of its facts have changed. Counting them all takes seconds."""

from dataclasses import replace

import numpy as np
import torch

from refactor_kg.facts.arrays import Ids
from refactor_kg.graph.changes import Changes
from refactor_kg.graph.graph_index import GraphIndex
from refactor_kg.models.pretrained.counted_rules import CountedRules, MinedRules
from refactor_kg.models.pretrained.counts import Counts
from refactor_kg.models.pretrained.sampling import Colours, Hashes, lowest_of_each_group
from refactor_kg.ops.distributed import ALONE

_FRESH_FACTS = 1000  # Relations of this many facts in all are quick to mine and count again.


def recounted(counts: Counts, graph_index: GraphIndex, changes: Changes) -> MinedRules:
    """Some relations are mined again. The others keep their rules, with corrected records."""
    old, config = counts.mined, counts.config
    colour, arity = Colours.of(graph_index.adjacency).fact, graph_index.arity.numpy()
    is_fresh = _worth_mining(graph_index, changes)
    fresh = CountedRules.mine(graph_index, colour, config, ALONE, counts.target, is_fresh)
    if is_fresh.all():
        return fresh.findings
    kept = _corrected(old, graph_index, changes, colour, config.max_relation_examples)
    is_kept = ~is_fresh[old.head_relation] & kept.hits.any(1)
    is_example = ~is_fresh[graph_index.facts.relation.numpy()[kept.examples]]
    return MinedRules(
        np.concatenate([kept.examples[is_example], fresh.examples]),
        np.concatenate([kept.rows[is_kept], fresh.rows]),
        np.concatenate([kept.hits[is_kept], fresh.hits]),
        np.concatenate([kept.misses[is_kept], fresh.misses]),
        np.where(is_fresh.repeat(arity)[:, None], fresh.reached, kept.reached),
    )


def _worth_mining(graph_index: GraphIndex, changes: Changes) -> Ids:
    """A mask of the relations that changed by half or more, and of the others that changed by the
    largest share, as far as that is quick."""
    sizes = np.bincount(graph_index.facts.relation.numpy(), minlength=len(graph_index.arity))
    share = changes.per_relation(len(sizes)).numpy() / np.maximum(sizes, 1)
    order = np.argsort(-share, kind="stable")
    is_fresh = share >= 0.5
    is_fresh[order[sizes[order].cumsum() <= _FRESH_FACTS]] = True
    return is_fresh


def _corrected(
    old: CountedRules, graph_index: GraphIndex, changes: Changes, colour: Hashes, most: int
) -> MinedRules:
    """The removed examples leave the records, and up to `most` added facts a relation join them."""
    known, facts = graph_index.known, graph_index.facts
    fact_at = known.places(facts).argsort().numpy()
    place = known.places(old.graph_index.facts[torch.from_numpy(old.examples)]).numpy()
    added = fact_at[known.places(changes.added).numpy()]
    added = added[lowest_of_each_group(changes.added.relation.numpy(), colour[added], most)]
    new_roles = (0, graph_index.adjacency.num_roles - len(old.reached)), (0, 0)
    found = old.findings._replace(examples=added, reached=np.pad(old.reached, new_roles))
    gained = CountedRules.of(graph_index, found, old.walk_budget).counting(old.rows)
    lost = replace(old, examples=old.examples[place < 0]).counting(old.rows)
    return MinedRules(
        np.concatenate([fact_at[place[place >= 0]], added]),
        old.rows,
        (old.hits - lost.hits + gained.hits).clip(0),
        (old.misses - lost.misses + gained.misses).clip(0),
        (np.pad(old.reached - lost.reached, new_roles) + gained.reached).clip(0),
    )
