"""Fit for one relation, and list new uses for drugs with the reason for each."""

# %%
import random

import refactor_kg as rk

draw = random.Random(0)
genes = [f"gene {n}" for n in range(120)]
causes = {f"disease {n}": draw.sample(genes, 2) for n in range(25)}
binds = {f"drug {n}": draw.sample(genes, 2) for n in range(200)}
effects = [f"effect {n}" for n in range(40)]

evidence = [(gene, "causes", disease) for disease in causes for gene in causes[disease]]
evidence += [(drug, "binds", gene) for drug in binds for gene in binds[drug]]
evidence += [(drug, "has_effect", effect) for drug in binds for effect in draw.sample(effects, 4)]
treatments = [
    rk.Fact("treats", drug, disease)
    for drug in binds
    for disease in causes
    if set(binds[drug]) & set(causes[disease]) and draw.random() < 0.8
]
draw.shuffle(treatments)
hidden, known = treatments[:30], treatments[30:]

graph = rk.KnowledgeGraph.from_facts(evidence + known)
graph = graph.with_types({name: name.split()[0] for name in graph.entities})
print(f"{len(known)} of {graph.num_facts:,} facts are treatments.")

# %%
model = rk.LinkPredictor().fit(graph, target="treats")
result = model.evaluate(hidden)
print(result)

# %%
found = model.complete(20, details=True)
print(found[["head", "tail", "probability", "reason"]].head(4).round(2).to_string())

right = found[found["fact"].isin(hidden)]
first_uses = right[~right["head"].isin(fact.entities[0] for fact in known)]
print(f"{len(right)} of {len(found)} are hidden treatments.")
print(f"{len(first_uses)} of those are for a drug that had no known use.")
