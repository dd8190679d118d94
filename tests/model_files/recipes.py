"""How the released files were made. As a script, it writes those that are missing, and no other.

    python tests/model_files/recipes.py

Beside each file lies a `.json` of what its model answered before it was saved.
"""

import json
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_pre_hook

import refactor_kg as rk
from refactor_kg import models
from refactor_kg.persistence.model_file import FORMAT_VERSION

AWKWARD = ["NA", "007", "7", "北京", 'Ada "A" L', "=1+1"]
OWN_RULE = "knows(?x, ?y) & works_at(?y, ?z) & located_in(?z, ?t) => lives_in(?x, ?t)"
NETWORK = models.Conditional(depth=2, channels=8, steps=20)
RULES = models.Rules(max_rules=8)
COMPLEX = models.ComplEx(8, batch_size=32, epochs=5)
RAM = models.RAM(4, bases=2, batch_size=32, epochs=5)
HYBRID = models.Hybrid(NETWORK, RULES, COMPLEX, RAM)
MLN = """
mood = {Glad, "so-so"}
Knows(person, person)
Smokes(person)
Mood(person, mood!)
Knows(x, y) => (Smokes(x) <=> Smokes(y))
Smokes(x) ^ Mood(x, +m)
EXIST y Knows(x, y) ^ x != y ^ !Smokes(y)
!Knows(x, x).
"""


def graph(names=AWKWARD, nary=False):
    people = [*names, *(f"{names[0]}{i}" for i in range(8))]
    facts = [(f"firm{i}", "located_in", f"town{i % 3}") for i in range(4)]
    for i, person in enumerate(people):
        friend, firm = people[(i + 4) % 12], f"firm{i % 4}"
        facts += [(person, "works_at", firm), (person, "knows", friend)]
        facts += [(friend, "knows", person)] * (i % 5 > 0)
        facts += [(person, "lives_in", f"town{i % 4 % 3}")] * (i % 6 > 0)
        if nary and i % 3:
            facts += [rk.Fact("hired", firm, person, friend), rk.Fact("busy", person)]
    return rk.KnowledgeGraph.from_facts(facts, entities=["hermit"])


def fit(method, nary=False):
    return rk.LinkPredictor(method, seed=3).fit(graph(nary=nary))


def with_features(method):
    plain = graph()
    features = {name: [i % 3, i % 4 / 2, len(name) / 5] for i, name in enumerate(plain.entities)}
    return rk.LinkPredictor(method).fit(plain.with_features(features))


def with_thresholds():
    true = [("NA", "lives_in", "town0"), ("NA0", "lives_in", "town2"), ("007", "knows", "NA6")]
    false = [("NA", "lives_in", "town1"), ("7", "knows", "firm0"), ("7", "works_at", "town1")]
    return fit(HYBRID).calibrate(true, false)


def with_own_rules():
    return fit(HYBRID).with_rules(add=OWN_RULE, remove="knows(?x, ?y) => knows(?y, ?x)")


def adapted():
    other = graph(list("abcdef")).facts()
    return fit(HYBRID).transfer([*other, *((name, "likes", "town1") for name in "ace")])


def extended():
    """The newcomer has no embedding, and the others keep theirs."""
    return fit(HYBRID).transfer([*graph().facts(), ("newcomer", "knows", "7")], adapt=False)


def curated():
    """The default model with labels, types, a target, an update and a rejection."""
    plain = graph()
    types = {name: name[:4] for name in plain.entities if name.startswith(("firm", "town"))}
    described = plain.with_labels({"007": "Bond"}, relations={"knows": "is a friend of"})
    model = rk.LinkPredictor().fit(described.with_types(types), target="knows", missing=0.2)
    return model.update(add=("new", "knows", "7"), reject=("NA", "lives_in", "town1"))


def recommender(method):
    films = [(f"film{i}", "directed_by", AWKWARD[i % 3]) for i in range(12)]
    pairs = [
        (f"fan{u}", f"film{(u + 3 * i * (1 + u % 2)) % 11}") for u in range(9) for i in range(4)
    ]
    return rk.Recommender(method, seed=3).fit(pairs, films)


def markov_logic():
    facts = ["Knows(Ann, Bob)", "Knows(Bob, Cy)", "Knows(Di, Ann)", "Smokes(Ann)", "Smokes(Bob)"]
    facts += ["Mood(Ann, Glad)", 'Mood(Bob, "so-so")', "Mood(Cy, Glad)", "Mood(Di, Glad)"]
    return rk.MarkovLogicNetwork.parse(MLN).fit(facts, l2=0.5)


METHODS = {
    "hybrid": HYBRID,
    "hybrid-no-embeddings": models.Hybrid(NETWORK, RULES, None),
    "pretrained": models.Pretrained(depth=2, rules=RULES, steps=4),
    "conditional": NETWORK,
    "conditional-pruned": models.Conditional(3, 8, max_pairs=8, max_facts=16, steps=20),
    "rules": RULES,
    "refactor": models.ReFactor(2, channels=8, steps=10),
    "refactor-complex": models.ReFactor(2, "complex", "sgd", 8, global_term="exact", steps=10),
    "refactor-unbounded": models.ReFactor(None, channels=8, steps=10),
    "distmult": models.DistMult(8, batch_size=32, epochs=5),
    "complex": COMPLEX,
    "transe": models.TransE(channels=8, epochs=5),
    "transh": models.TransH(channels=8, epochs=5),
    "neuran": models.NeuRAN(channels=8, epochs=5, type_channels=4),
    "neuran-transh": models.NeuRAN(channels=8, epochs=5, embedding="transh", type_channels=4),
    "pyg": models.PyG("RotatE", channels=8, epochs=5),
    "ram": RAM,
    "hype": models.HypE(12, filters=2, batch_size=32, epochs=5),
    "hypergraph": models.HypergraphGNN(channels=8, steps=10),
    "hypermln": models.HyperMLN(COMPLEX, RULES, rounds=1),
    "query2box": models.Query2Box(8, 4, batch_size=16, steps=20),
}
NARY = {name: METHODS[name] for name in ("hybrid", "distmult", "ram", "hype")}
NARY |= {name: METHODS[name] for name in ("refactor", "refactor-unbounded", "hypergraph")}
NARY["hypermln"] = models.HyperMLN(RAM, RULES, rounds=1)
NARY_DEFAULTS = "hybrid", "conditional", "rules", "distmult", "ram", "hypermln"
DEFAULTS = *NARY_DEFAULTS, "refactor", "complex", "transe", "transh", "neuran", "pyg", "hype"
DEFAULTS += ("query2box", "pretrained")
RECIPES = {
    **{f"{name}.rkg": partial(fit, method) for name, method in METHODS.items()},
    **{f"{name}-nary.rkg": partial(fit, method, nary=True) for name, method in NARY.items()},
    **{f"{name}-default.rkg": partial(fit, name) for name in DEFAULTS},
    **{f"{name}-default-nary.rkg": partial(fit, name, nary=True) for name in NARY_DEFAULTS},
    **{f"{name}-default.rkg": partial(recommender, name) for name in ("affinity", "kprn")},
    "complex-sampled.rkg": partial(fit, models.ComplEx(8, n3=None, epochs=5, sampled=True)),
    "hybrid-triples-to-nary.rkg": lambda: fit(HYBRID).transfer(graph(nary=True)),
    "hybrid-features.rkg": partial(with_features, HYBRID),
    "refactor-features.rkg": partial(with_features, METHODS["refactor"]),
    "hybrid-at-once.rkg": lambda: rk.LinkPredictor().fit(graph(), adapt=False),
    "hybrid-curated.rkg": curated,
    "hybrid-thresholds.rkg": with_thresholds,
    "hybrid-own-rules.rkg": with_own_rules,
    "hybrid-adapted.rkg": adapted,
    "hybrid-extended.rkg": extended,
    "hybrid-frozen.rkg": lambda: fit(HYBRID).transfer(graph(list("abcdef")), adapt=False),
    "distmult-valid.rkg": lambda: rk.LinkPredictor(METHODS["distmult"]).fit(*graph().split(0.1, 0)),
    "affinity.rkg": partial(recommender, models.Affinity(channels=4)),
    "kprn.rkg": partial(recommender, models.KPRN(channels=8, batch_size=8, steps=10)),
    "pgpr.rkg": partial(recommender, models.PGPR(4, 8, embedding_steps=20, steps=5)),
    "ripplenet.rkg": partial(recommender, models.RippleNet(4, facts=4, steps=20)),
    "markov-logic.mln": markov_logic,
}


def answers(model):
    """What users can see of a model: `exact` must stay equal, and `numbers` close."""
    if isinstance(model, rk.MarkovLogicNetwork):
        return _network_answers(model)
    return (_shop_answers if isinstance(model, rk.Recommender) else _predictor_answers)(model)


def _predictor_answers(model):
    graph, facts = model.graph, model.graph.facts()
    exact = {"method": model.method.name, "seed": model.seed, "facts": list(map(str, facts))}
    exact |= {"entities": list(graph.entities), "relations": list(graph.relations)}
    if graph.labels:
        exact |= {"labels": dict(graph.labels), "types": dict(graph.types)}
    numbers = {} if graph.x is None else {"features": graph.x.flatten().tolist()}
    queries = [
        rk.Fact(fact.relation, *fact.entities[:slot], None, *fact.entities[slot + 1 :])
        for fact in {fact.relation: fact for fact in reversed(facts)}.values()
        for slot in range(len(fact.entities))
    ]
    found = model.predict(queries, k=graph.num_nodes, include_known=True)
    for query, frame in found.groupby(found["query"].map(str)):
        frame = frame.set_index("entity").reindex(exact["entities"])  # Ties may fall either way.
        for column in ("score", "probability"):  # -1 for an entity that isn't listed
            numbers[f"{column}: {query}"] = frame[column].fillna(-1).tolist()
    guesses = [(name, "lives_in", "town0") for name in graph.entities]
    numbers["classify"] = model.classify(guesses)["probability"].tolist()
    if model.method.name in ("hybrid", "rules", "hypermln"):
        columns = ["rule", "weight", "support", "confidence"]
        for rule, *figures in model.rules[columns].itertuples(index=False):
            numbers.setdefault(f"rule: {rule}", []).extend(figures)
    return {"exact": exact, "numbers": numbers}


def _shop_answers(model):
    users, items = list(model.users), list(model.items)
    exact = {"method": model.method.name, "seed": model.seed, "users": users, "items": items}
    exact["lacking"] = [sorted(model.recommend(user, len(items))["item"]) for user in users]
    numbers = {user: model.scores([(user, item) for item in items]).tolist() for user in users}
    newcomer = model.recommend(history=items[:2], k=len(items)).sort_values("item")
    return {"exact": exact, "numbers": numbers | {"newcomer": newcomer["score"].tolist()}}


def _network_answers(model):
    frame = model.infer(["Knows(Eve, Flo)", "Smokes(Eve)"], ["Smokes", "Mood"])
    numbers = {str(row.fact): [row.probability] for row in frame.itertuples()}
    numbers["weights"] = model.weights
    return {"exact": {"formulas": list(map(str, model.formulas))}, "numbers": numbers}


def train_with(checkpoint):
    method = models.DistMult(8, batch_size=32, epochs=5)
    return rk.LinkPredictor(method).fit(graph(), checkpoint=checkpoint)


def write_unfinished(path):
    steps = count()

    def die_in_the_fifth(*_):
        if next(steps) == 4:
            raise SystemExit

    with register_optimizer_step_pre_hook(die_in_the_fifth), suppress(SystemExit):
        train_with(rk.Checkpoint(path, every_seconds=0))


def _as_text(record):
    """A line for each list, with six significant digits."""
    numbers = {key: [float(f"{x:.6g}") for x in row] for key, row in record["numbers"].items()}
    text = json.dumps({**record, "numbers": numbers}, ensure_ascii=False)
    return text.replace('], "', '],\n"') + "\n"


def write_missing(folder, recipes=RECIPES):
    folder.mkdir(exist_ok=True)
    for name, recipe in recipes.items():
        path = folder / name
        record = path.with_suffix(".json")
        if not (path.exists() or record.exists()):
            text = _as_text(answers(model := recipe()))
            (model.write if path.suffix == ".mln" else model.save)(path)
            record.write_text(text, "utf-8")
            print(f"Wrote {path}")
    if not (path := folder / "unfinished.ckpt").exists():
        write_unfinished(path)


if __name__ == "__main__":
    write_missing(Path(__file__).parent / f"format-{FORMAT_VERSION}")
