"""Filtered ranking of test facts, and its report."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from refactor_kg.errors import InputError
from refactor_kg.evaluation.ranking import competitor_counts, rank_answers, ranks_from
from refactor_kg.evaluation.validation import Popularity
from refactor_kg.facts import Vocabulary
from refactor_kg.facts.answers import AnswerIndex
from refactor_kg.facts.mirrors import has_mirror_in
from refactor_kg.facts.names import quote, quote_some
from refactor_kg.facts.vocabulary import UNKNOWN
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.ops.distributed import Shard
from refactor_kg.persistence.job import graph_digest, model_digest, require_same_everywhere
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.link_prediction import typed_ranking

if TYPE_CHECKING:
    import pandas as pd

_HITS = (1, 3, 10)
_QUERIES_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The ranks of the test facts' answers, as `LinkPredictor.evaluate` returns them.

    A query is a test fact with one of its entities hidden. The best rank is 1.

    Attributes:
        ranks: One for each query, in the order of the test facts and their entities.
        relation_ids: The id of each query's relation.
        relations: The relations' names, by id.
        arity: The number of entities in each relation's facts.
        num_facts: The number of test facts.
        num_entities: The number of entities in the graph, with the unseen ones.
        negatives: The number of sampled competitors, or None if all entities competed.
        unseen_entities: Those that only test facts name. They are ranked as isolated entities.
        num_in_graph: How many test facts the model's graph already has.
        num_mirrored: How many others it has in reverse, in a relation that is stored both ways.
        auroc: The chance that an answer scores above a random competitor, averaged over queries.
        baseline_mrr: The MRR of ranking entities by how often they fill the role that is asked for.
        is_typed: Whether types narrowed the candidates.

    Example:
        >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
        >>> result = model.evaluate(["knows(ada, cy)"])
        >>> len(result.ranks), result.hits_at(10), result.to_dict()["facts"]
        (2, 1.0, 1)
    """

    ranks: Tensor
    relation_ids: Tensor
    relations: Vocabulary
    arity: Tensor
    num_facts: int
    num_entities: int
    negatives: int | None
    unseen_entities: tuple[str, ...]
    num_in_graph: int
    num_mirrored: int
    auroc: float
    baseline_mrr: float
    is_typed: bool = False

    @property
    def mrr(self) -> float:
        """The mean reciprocal rank: the average of 1 / rank. The best is 1."""
        return float(self.ranks.reciprocal().mean())

    def hits_at(self, k: int) -> float:
        """How often the answer is among the first `k`.

        Args:
            k: The worst rank that counts as a hit.

        Returns:
            The share of the queries, from 0 to 1.
        """
        return float((self.ranks <= k).double().mean())

    @property
    def by_relation(self) -> pd.DataFrame:
        """Columns `relation, queries, mrr, hits@1, hits@3, hits@10`; most queries first."""
        table = self._grouped("relation", self.relations.names(self.relation_ids))
        if self.relations.labels:
            table.insert(1, "relation_label", table["relation"].map(self.relations.label))
        return table.sort_values("queries", ascending=False, kind="stable", ignore_index=True)

    @property
    def by_arity(self) -> pd.DataFrame:
        """The same by the number of entities in a fact, in rising order."""
        return self._grouped("arity", self.arity[self.relation_ids].tolist())

    @property
    def protocol(self) -> str:
        """How the ranks were measured, in sentences, with anything that may flatter them."""
        competitors = f"all {self.num_entities:,} entities"
        if self.negatives is not None:
            competitors = (
                f"{self.negatives:,} sampled negatives, which is easier than {competitors}"
            )
        lines = [
            f"Every slot of {self.num_facts:,} test facts ({len(self.ranks):,} queries), filtered, "
            f"ranked against {competitors}; ties get their mean rank."
        ]
        if self.is_typed:
            lines.append(typed_ranking.PROTOCOL)
        if self.unseen_entities:
            names = quote_some(self.unseen_entities, most=3)
            lines.append(f"Ranked as isolated entities, since only test facts name them: {names}.")
        if self.num_in_graph:
            lines.append(
                f"{self.num_in_graph:,} of the test facts are in the model's graph too, so the "
                "figures are too high. Fit the model without them."
            )
        if self.num_mirrored:
            lines.append(
                f"{self.num_mirrored:,} of the test facts have their mirror in the model's graph, "
                "which gives them away. KnowledgeGraph.split keeps mirrors together."
            )
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Give the figures as plain values that `json.dumps` takes.

        Returns:
            `mrr`, `hits@1`, `hits@3`, `hits@10`, `auroc` and `baseline_mrr`, with the counts, the
            protocol, and the rows of `by_relation` and `by_arity`.
        """
        return {
            **self._metrics(),
            "auroc": self.auroc,
            "baseline_mrr": self.baseline_mrr,
            "facts": self.num_facts,
            "queries": len(self.ranks),
            "negatives": self.negatives,
            "unseen_entities": list(self.unseen_entities),
            "mirrored": self.num_mirrored,
            "protocol": self.protocol,
            "by_relation": self.by_relation.to_dict("records"),
            "by_arity": self.by_arity.to_dict("records"),
        }

    def __repr__(self) -> str:
        labels = ("MRR", *(f"Hits@{k}" for k in _HITS))
        figures = zip(labels, self._metrics().values(), strict=True)
        ranking = "  ".join(f"{label} {value:.3f}" for label, value in figures)
        context = f"AUROC {self.auroc:.3f}; ranking by popularity has MRR {self.baseline_mrr:.3f}."
        return f"{ranking}\n{context}\n{self.protocol}"

    def _grouped(self, column: str, keys: list[Any]) -> pd.DataFrame:
        import pandas as pd

        ranks = self.ranks.numpy()
        hits = {f"hits@{k}": ranks <= k for k in _HITS}
        groups = pd.DataFrame({column: keys, "mrr": 1 / ranks, **hits}).groupby(column)
        return pd.concat([groups.size().rename("queries"), groups.mean()], axis=1).reset_index()

    def _metrics(self) -> dict[str, float]:
        return {"mrr": self.mrr, **{f"hits@{k}": self.hits_at(k) for k in _HITS}}


def evaluate(
    fitted: Fitted, test: KnowledgeGraph, known: list[KnowledgeGraph], negatives: int | None
) -> Evaluation:
    if not test.num_facts:
        raise InputError("There are no test facts.")
    if negatives is not None and not (isinstance(negatives, int) and negatives > 0):
        raise InputError(f"negatives must be a positive whole number, not {quote(negatives)}.")
    if (shard := Shard.current()).count > 1:
        given = list(map(graph_digest, [test, *known]))
        job = {"model": model_digest(fitted.scorer), "set of test facts": given}
        require_same_everywhere(job, shard)
    test = fitted.graph.resolve(test)
    unseen = _unseen_entities(fitted.graph, test)
    fitted = fitted.with_entities(unseen)
    facts = fitted.graph.encode(test)
    true = fitted.true_facts([test, *known])
    filtered = AnswerIndex(true)
    ranker = typed_ranking.TypedRanker(fitted.scorer, fitted.type_ban)
    baseline = typed_ranking.TypedRanker(Popularity(fitted.scorer.graph_index), fitted.type_ban)
    ranks, baseline_ranks, beaten = [], [], []
    for chunk, slots in enumerate(torch.arange(len(facts.member)).split(_QUERIES_AT_ONCE)):
        queries = facts.queries(slots)
        counts = competitor_counts(ranker, queries, filtered, shard)
        ranks.append(ranks_from(counts, negatives, chunk))
        baseline_ranks.append(rank_answers(baseline, queries, filtered, shard, negatives, chunk))
        # Entities of the wrong type are beaten for free, and would flatter the AUROC.
        competitors = counts[2] - fitted.type_ban.count_others(queries, filtered)
        beaten.append((1 - (ranks_from(counts) - 1) / competitors).clamp(min=0)[competitors > 0])
    is_new = ~fitted.known.contains(facts)
    return Evaluation(
        ranks=torch.cat(ranks),
        relation_ids=facts.relation.repeat_interleave(facts.arity),
        relations=fitted.graph.relations,
        arity=fitted.graph.arity,
        num_facts=len(facts),
        num_entities=len(fitted.graph.entities),
        negatives=negatives,
        unseen_entities=tuple(unseen),
        num_in_graph=int((~is_new).sum()),
        num_mirrored=int(has_mirror_in(fitted.graph.table, facts[is_new], true).sum()),
        auroc=float(torch.cat(beaten).mean().nan_to_num(0.5)),
        baseline_mrr=float(torch.cat(baseline_ranks).reciprocal().mean()),
        is_typed=fitted.type_ban.applies,
    )


def _unseen_entities(graph: KnowledgeGraph, test: KnowledgeGraph) -> list[str]:
    is_unseen = (graph.entities.ids(test.entities) == UNKNOWN)[test.table.member]
    names = test.entities.names(test.table.member[is_unseen].unique())
    affected = len(test.table.slot_facts()[0][is_unseen].unique())
    if 2 * affected > test.num_facts:
        raise InputError(
            f"{affected:,} of the {test.num_facts:,} test facts name entities that the model's "
            f"graph lacks, such as {quote_some(names, most=3)}. If they belong to another graph, "
            "transfer the model to that graph first."
        )
    return names
