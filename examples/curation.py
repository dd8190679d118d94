"""Review a model's suggestions, and keep it up to date as the graph changes."""

# %%
import tempfile
from pathlib import Path

import refactor_kg as rk

true = rk.datasets.generate_world(100).graph
graph, _ = true.split(0.1)
model = rk.LinkPredictor().fit(graph, adapt=False)
review = model.complete(60)
review["verdict"] = ["yes" if fact in true else "no" for fact in review["fact"]]
print(review.tail(4).round(2))

# %%
with tempfile.TemporaryDirectory() as folder:
    review.to_csv(path := Path(folder, "review.csv"), index=False)
    model = model.update(verdicts=path)
no = list(review.query("verdict == 'no'")["fact"])
print(model.classify(no[:2]))
following = model.complete(4)
print(following.round(2))

# %%
fact = next(fact for fact in graph.facts() if fact.relation == "born_in")
person, city = fact.entities
today = model.update(add=("Nova Quill", "born_in", city), remove=fact)
print(today.predict("citizen_of(Nova Quill, ?)", k=2).round(2))

# %%
print(today.predict(("Nova Quill", None, city), k=2).round(2))
print(today.similar(person, k=3).round(2))
