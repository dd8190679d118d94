"""Link prediction by name."""

import os
from collections.abc import Iterable
from textwrap import indent
from typing import TYPE_CHECKING, Self

import torch
from torch import Tensor

from refactor_kg.default_methods import DEFAULT_METHOD, DEFAULT_MISSING
from refactor_kg.errors import NotFittedError
from refactor_kg.evaluation.ranking import score_blocks
from refactor_kg.evaluation.validation import Validation
from refactor_kg.facts import FactLike
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.graph.target import as_target
from refactor_kg.io.files import as_path
from refactor_kg.models.base.method import Method
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.models.base.registry import method_from
from refactor_kg.ops.distributed import Shard
from refactor_kg.persistence.checkpoint import CheckpointLike, as_checkpoint
from refactor_kg.tasks.arguments import usable_device, usable_missing, usable_seed
from refactor_kg.tasks.fitted import Fitted
from refactor_kg.tasks.inputs import (
    GraphLike,
    as_facts,
    as_graph,
    as_graphs,
    encode_queries,
)
from refactor_kg.tasks.label_columns import labelled, with_label_columns
from refactor_kg.tasks.link_prediction import (
    classification,
    fitting,
    rule_editing,
    saving,
    updating,
    vectors,
)
from refactor_kg.tasks.link_prediction.completion import complete
from refactor_kg.tasks.link_prediction.evaluation import Evaluation, evaluate
from refactor_kg.tasks.link_prediction.prediction import predict
from refactor_kg.tasks.link_prediction.rule_editing import RuleList
from refactor_kg.tasks.link_prediction.suggestions import with_details
from refactor_kg.tasks.queries.answering import LogicalQuery, QueryAnswer
from refactor_kg.training import Clock, History, Run, Scorer

if TYPE_CHECKING:
    import pandas as pd

    from refactor_kg.explain import Explanation
    from refactor_kg.tasks.markov_logic.network import MarkovLogicNetwork


class LinkPredictor:
    """Predicts a graph's missing facts: at once, or after adapting to it.

    Wherever it takes facts, they may be a `KnowledgeGraph`, a file's path, a DataFrame, or a list
    of `Fact`s, their texts or triples. If the graph has labels, a label may stand for a name, and
    tables of results have labels beside the names.

    Args:
        method: A name, or an instance from `refactor_kg.models` with its hyper-parameters.
        seed: With the same seed and thread count, training gives the same model.
        device: Where to compute; the CPU by default.

    Example:
        >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
        >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
        >>> model = rk.LinkPredictor().fit(facts, adapt=False)
        >>> model.predict("child_of(c0, ?)")["entity"][0]
        'p0'
    """

    def __init__(
        self,
        method: str | Method = DEFAULT_METHOD,
        seed: int = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        self.method: Method = method_from(method)
        self.seed: int = usable_seed(seed)
        self.device: torch.device = usable_device(device)
        self.history: History | None = None  # Of the training that made this predictor.
        self._state: Fitted | None = None

    @property
    def graph(self) -> KnowledgeGraph:
        """The graph that it reasons over."""
        return self._fitted.graph

    @property
    def rejected(self) -> KnowledgeGraph:
        """The facts that `update` has been told are false."""
        verdicts = self._fitted.verdicts
        return self.graph.with_table(verdicts.false if verdicts else self.graph.table[:0])

    @property
    def recipe(self) -> Recipe:
        """Its parts, each with every option that `fit` chose. `print(model)` shows them."""
        return self._fitted.recipe

    @property
    def scorer(self) -> Scorer:
        """The torch module with its weights, which works in ids."""
        return self._fitted.scorer

    @property
    def validation(self) -> Validation | None:
        """Its MRR on withheld facts, beside that of ranking by popularity.

        If it hasn't trained on this graph, the first look withholds a slice and counts the rest.
        A method that isn't pretrained has None then.
        """
        self._state = fitting.validated(self._fitted)
        return self._state.validation

    def fit(
        self,
        graph: GraphLike,
        valid: GraphLike | None = None,
        max_minutes: float | None = None,
        checkpoint: CheckpointLike = None,
        adapt: bool = True,
        missing: float = DEFAULT_MISSING,
        target: str | Iterable[str] | None = None,
    ) -> Self:
        """Take `graph` as the evidence, and train on it for as long as that helps.

        Args:
            graph: The known facts.
            valid: True facts outside the graph, to select the model by. Without them, a slice of
                the graph is withheld for that, and put back afterwards.
            max_minutes: Shortens training to fit. Ctrl-C ends it too, and keeps the best model.
            checkpoint: A path, from which the same call resumes a run that was interrupted.
            adapt: With False, the pretrained weights stay as they are, and it only counts.
            missing: The share of true facts that the graph is assumed to lack. It moves all
                probabilities, and changes no order.
            target: The relations that matter. It adapts, selects and calibrates for these, with all
                facts as evidence, and `complete` lists them by default.

        Returns:
            This predictor.

        Example:
            >>> rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            LinkPredictor('hybrid', KnowledgeGraph(facts=2, entities=3, relations=1))
        """
        missing = usable_missing(missing)
        run = Run(self.seed, Clock.of_minutes(max_minutes))
        graph = as_graph(graph)
        relations = as_target(graph, target)
        withheld, kept = (
            None if valid is None else as_graph(valid, graph),
            as_checkpoint(checkpoint),
        )
        self._state, self.history = fitting.fit(
            self.method, graph, withheld, run, self.device, kept, adapt, missing, relations
        )
        return self

    def transfer(
        self,
        graph: GraphLike,
        adapt: bool = True,
        max_minutes: float | None = None,
        checkpoint: CheckpointLike = None,
    ) -> LinkPredictor:
        """Move what it has learned to another graph, whose entities may all be new.

        Args:
            graph: The other graph's facts. Relations are matched by name.
            adapt: Whether to train on them too. With False no weight changes, and only a pretrained
                method takes new relations.
            max_minutes: Shortens training to fit.
            checkpoint: A path, from which the same call resumes a run that was interrupted.

        Returns:
            A new predictor. This one stays as it is.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> list(model.transfer(["knows(dee, eve)"], adapt=False).graph.entities)
            ['dee', 'eve']
        """
        run = Run(self._fitted.recipe.seed, Clock.of_minutes(max_minutes), adapting=bool(adapt))
        moved = fitting.transfer(self._fitted, as_graph(graph), run, as_checkpoint(checkpoint))
        return self._of(*moved)

    def update(
        self,
        add: GraphLike = (),
        remove: GraphLike = (),
        reject: GraphLike = (),
        verdicts: os.PathLike[str] | str | pd.DataFrame | None = None,
    ) -> LinkPredictor:
        """Change a few of the graph's facts, without training.

        Args:
            add: True facts, which may bring new entities and relations.
            remove: Facts to take out. They may leave traces, so use `transfer` for private ones.
            reject: False facts. They leave the graph, and have probability 0 from now on.
            verdicts: A table of `fact` and `verdict`: yes adds the fact, and no rejects it.

        Returns:
            A new predictor. This one stays as it is.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> model.update(add=["knows(cy, dee)"]).graph
            KnowledgeGraph(facts=3, entities=4, relations=1)
        """
        return self._of(updating.update(self._fitted, add, remove, reject, verdicts))

    def embeddings(self) -> pd.DataFrame:
        """The entities' vectors, for clustering or plotting. Not every method has them.

        Returns:
            A row for each entity, with its name as the index and its vector as the columns.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> list(model.embeddings().index)
            ['ada', 'bob', 'cy']
        """
        return vectors.embeddings(self._fitted)

    @labelled
    def similar(self, entity: str, k: int = 10) -> pd.DataFrame:
        """Find the entities whose `embeddings` are nearest to one entity's.

        Args:
            entity: Its name.
            k: The most entities to list.

        Returns:
            The columns `entity` and `similarity`, which is the cosine. The nearest comes first.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> list(model.similar("ada", k=2).columns)
            ['entity', 'similarity']
        """
        return vectors.similar(self._fitted, entity, k)

    def scores(self, queries: FactLike | Iterable[FactLike]) -> Tensor:
        """Score every entity as the answer to each query.

        Args:
            queries: One or several facts with an open slot, such as `"born_in(ada, ?)"`.

        Returns:
            `[queries, entities]`, in the order of `graph.entities`. Higher is better.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> model.scores(["knows(ada, ?)", "knows(?, cy)"]).shape
            torch.Size([2, 3])
        """
        encoded = encode_queries(self.graph, as_facts(queries))
        scores, start = torch.empty(len(encoded), len(self.graph.entities)), 0
        for block, block_scores in score_blocks(self._fitted.scorer, encoded):
            scores[start : start + len(block)] = block_scores
            start += len(block)
        return scores

    @labelled
    def predict(
        self,
        query: FactLike | Iterable[FactLike],
        k: int = 10,
        include_known: bool = False,
        candidates: Iterable[str] | None = None,
    ) -> pd.DataFrame:
        """List the likeliest answers to a query.

        Args:
            query: Such as `"born_in(ada, ?)"`, or a list of them. `"?(ada, london)"` asks which
                relation joins the entities.
            k: The most answers to list for each query.
            include_known: Whether to list answers that the graph has, with probability 1.
            candidates: The only entities to list.

        Returns:
            The columns `entity`, `score` and `probability`, the likeliest first. A list of queries
            adds `query`. A question for a relation has `relation` in place of `entity`.

        Example:
            >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
            >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
            >>> model = rk.LinkPredictor().fit(facts, adapt=False)
            >>> model.predict("child_of(c0, ?)", k=1)
              entity  score  probability
            0     p0    ...          ...
        """
        return predict(self._fitted, query, k, include_known, candidates)

    @labelled
    def complete(
        self,
        k: int = 100,
        relation: str | None = None,
        exclude: GraphLike | Iterable[GraphLike] = (),
        max_minutes: float | None = None,
        details: bool = False,
    ) -> pd.DataFrame:
        """List the likeliest facts that the graph lacks. A symmetric fact is listed once.

        Args:
            k: The most facts to list.
            relation: The only relation to list. By default those of `fit`'s `target`, or else all.
            exclude: Facts to leave out. Those of `fit`'s `valid` are always left out.
            max_minutes: A limit on the time. The list then comes from the queries that there was
                time for.
            details: Whether to add `head`, `relation`, `tail` and `reason`, which is the best path
                in words. Facts that aren't triples get `entity_1`, `entity_2` and so on.

        Returns:
            The columns `fact` and `probability`, the likeliest first.

        Example:
            >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
            >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
            >>> model = rk.LinkPredictor().fit(facts, adapt=False)
            >>> print(model.complete(k=1)["fact"][0])
            child_of(c0, p0)
        """
        import pandas as pd

        clock = Clock.of_minutes(max_minutes)
        facts = complete(self._fitted, k, relation, as_graphs(exclude, self.graph), clock)
        if not clock.is_limited:
            self._state = fitting.validated(self._fitted, Shard.current())
        fitting.report_validation(self._fitted, only_if_poor=True)
        frame = pd.DataFrame(facts, columns=["fact", "probability"]).astype({"probability": float})
        return with_details(frame, self._fitted) if details else frame

    @labelled
    def query(
        self,
        text: str,
        target: str = "?y",
        k: int = 10,
        beam: int | None = None,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """Answer a logical query, from known facts and predicted ones.

        Args:
            text: Such as `"works_at(ada, ?x) & located_in(?x, ?y)"`, with `&`, `|`, `!`, brackets.
            target: The variable whose values are the answers.
            k: The most answers to list.
            beam: From how many entities each hop predicts facts; 32 by default. Known facts are all
                followed.
            probabilities: Adds `probability`, the chance that the answer is right, as in `predict`.

        Returns:
            The columns `entity`, `score` and `witness`, which has the facts behind the answer.
            Answers that the graph proves come first, with the score 1.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> model.query("knows(ada, ?x) & knows(?x, ?y)", k=1)["entity"][0]
            'cy'
        """
        import pandas as pd

        query = LogicalQuery(self._fitted, text, target, beam)
        frame = pd.DataFrame(query.best(k, probabilities), columns=list(QueryAnswer._fields))
        if probabilities:
            frame.insert(2, "probability", query.probabilities(frame["entity"]).numpy())
        return frame.astype({"score": float})

    def evaluate(
        self,
        test: GraphLike,
        known: GraphLike | Iterable[GraphLike] = (),
        negatives: int | None = None,
    ) -> Evaluation:
        """Measure how well it ranks true facts that the graph lacks.

        Each entity of each test fact is hidden in turn, and ranked among the candidates. Other true
        answers don't compete: those of the graph, `fit`'s `valid`, `test` and `known`.

        Args:
            test: The facts to rank.
            known: Further true facts.
            negatives: Rank among this many sampled entities, which is easier. By default among all.

        Returns:
            The ranks, with their MRR and Hits@k.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> print(model.evaluate(["knows(ada, cy)"]))
            MRR ...  Hits@1 ...  Hits@3 ...  Hits@10 ...
        """
        facts, filters = as_graph(test, self.graph), as_graphs(known, self.graph)
        return evaluate(self._fitted, facts, filters, negatives)

    @labelled
    def classify(self, facts: GraphLike) -> pd.DataFrame:
        """Say whether each of these facts is true.

        Until `calibrate`, the probability is `predict`'s, and `is_true` has the threshold that best
        separates withheld facts from plausible false ones.

        Args:
            facts: The facts to judge.

        Returns:
            The columns `fact`, `probability` and `is_true`, in the order given. The graph's own
            facts have probability 1.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> model.classify(["knows(ada, bob)"])
                          fact  probability  is_true
            0  knows(ada, bob)          1.0     True
        """
        self._state = fitting.with_threshold(self._fitted)
        return classification.classify(self._fitted, facts)

    def calibrate(self, true_facts: GraphLike, false_facts: GraphLike) -> Self:
        """Fit `classify` to facts whose truth you know, with a threshold for each relation.

        Args:
            true_facts: True facts that the graph lacks. Any that it has are skipped with a warning.
            false_facts: False facts, likewise.

        Returns:
            This predictor.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> model.calibrate(["knows(ada, cy)"], ["knows(cy, ada)"]) is model
            True
        """
        self._state = classification.calibrated(self._fitted, true_facts, false_facts)
        return self

    @labelled
    def energies(self, facts: GraphLike) -> pd.DataFrame:
        """The energy that `transe`, `transh`, `neuran` or `pyg` gives each fact.

        Args:
            facts: The facts to judge.

        Returns:
            The columns `fact` and `energy`, where lower is likelier. `neuran` adds each axiom's
            probability.

        Example:
            >>> facts = ["knows(ada, bob)", "knows(bob, cy)", "knows(cy, ada)"]
            >>> model = rk.LinkPredictor(rk.models.TransE(channels=4, epochs=1)).fit(facts)
            >>> list(model.energies(facts).columns)
            ['fact', 'energy']
        """
        return classification.energies(self._fitted, facts)

    def explain(self, fact: FactLike, position: int = -1, via: str | None = None) -> Explanation:
        """Say why a fact has its score.

        Args:
            fact: The fact. If the graph has it, it is explained as if it were missing.
            position: Which of its entities to explain as the answer, from 0. By default the last.
            via: An entity, a type or a relation. Only the paths through it are kept.

        Returns:
            The explanation, with the paths and rules behind the score.

        Example:
            >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
            >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
            >>> model = rk.LinkPredictor().fit(facts, adapt=False)
            >>> model.explain("child_of(c0, p0)").facts[0]
            Fact('parent_of', 'p0', 'c0')
        """
        from refactor_kg.tasks.link_prediction.explaining import explain
        from refactor_kg.tasks.queries.answering import explainable

        return explain(self._fitted, explainable(fact), position, via)

    @property
    def rules(self) -> pd.DataFrame:
        """All rules as `rule, weight, support, confidence`, the reliable and general first."""
        return self.top_rules()

    def top_rules(self, k: int | None = None, relation: str | None = None) -> pd.DataFrame:
        """List the model's rules, the reliable and general first.

        Args:
            k: The most rules to list. By default all.
            relation: List only the rules that predict this relation.

        Returns:
            The columns `rule`, `weight`, `support` and `confidence`.

        Example:
            >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
            >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
            >>> model = rk.LinkPredictor().fit(facts, adapt=False)
            >>> model.top_rules(k=1, relation="child_of")["rule"][0]
            'parent_of(?y, ?x) => child_of(?x, ?y)'
        """
        import pandas as pd

        records = rule_editing.rule_records(self._fitted, k, relation)
        frame = pd.DataFrame(records, columns=list(rule_editing.RuleRecord._fields))
        return with_label_columns(frame, self.graph).assign(rule=frame["rule"].map(str))

    def with_rules(self, add: RuleList = (), remove: RuleList = ()) -> LinkPredictor:
        """Add rules of your own, or remove some. The change outlasts transfers.

        Args:
            add: One rule or several, each a `Formula` or its text.
            remove: Rules of the model never to use again.

        Returns:
            A new predictor, whose rules' weights are fitted again. This one stays as it is.

        Example:
            >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
            >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
            >>> model = rk.LinkPredictor().fit(facts, adapt=False)
            >>> rule = "parent_of(?y, ?x) => child_of(?x, ?y)"
            >>> rule in list(model.with_rules(remove=rule).rules["rule"])
            False
        """
        return self._of(rule_editing.with_rules(self._fitted, add, remove))

    def to_mln(self, k: int | None = None, relation: str | None = None) -> MarkovLogicNetwork:
        """Export `top_rules` as a Markov logic network.

        Args:
            k: The most rules to export. By default all.
            relation: Export only the rules that predict this relation.

        Returns:
            A network with the model's weights. It counts every grounding in full, which the model
            doesn't, so fit it again before use.

        Example:
            >>> facts = [f"parent_of(p{i}, c{i})" for i in range(9)]
            >>> facts += [f"child_of(c{i}, p{i})" for i in range(1, 9)]
            >>> model = rk.LinkPredictor().fit(facts, adapt=False)
            >>> print(model.to_mln(k=1, relation="child_of").formulas[0])
            parent_of(?y, ?x) => child_of(?x, ?y)
        """
        from refactor_kg.tasks.markov_logic.network import MarkovLogicNetwork

        records = rule_editing.rule_records(self._fitted, k, relation)
        return MarkovLogicNetwork(rule_editing.as_program(self._fitted, records))

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write one file with the weights, the names and the graph. A failure harms no old file.

        Args:
            path: The file, which `rk.load` opens.
            overwrite: Whether it may replace a file that isn't a link predictor's.

        Example:
            >>> model = rk.LinkPredictor().fit(["knows(ada, bob)", "knows(bob, cy)"], adapt=False)
            >>> model.save("model.rkg")
        """
        saving.save(self._fitted, as_path(path), overwrite)

    def __repr__(self) -> str:
        state = "not fitted" if self._state is None else repr(self.graph)
        return f"LinkPredictor({self.method.name!r}, {state})"

    def __str__(self) -> str:
        return repr(self) if self._state is None else f"{self!r}\n{indent(str(self.recipe), '  ')}"

    @classmethod
    def _of(cls, fitted: Fitted, history: History | None = None) -> LinkPredictor:
        model = LinkPredictor(fitted.recipe.method, fitted.recipe.seed, fitted.scorer.device)
        model._state, model.history = fitted, history
        return model

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("This LinkPredictor isn't fitted: call fit(graph) first.")
        return self._state


def validate_now(model: LinkPredictor) -> None:
    """Measure and report what `fit` leaves for later when it only counts a large graph."""
    if model._fitted.validation is None:
        model._state = fitting.validated(model._fitted)
        fitting.report_validation(model._fitted)


def load(path: str | os.PathLike[str], device: str | torch.device = "cpu") -> LinkPredictor:
    """Open a model that `save` wrote."""
    return LinkPredictor._of(saving.load(as_path(path), usable_device(device)))
