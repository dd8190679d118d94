"""From a CSV file to explained predictions. It writes to a new folder within the current one."""

# %%
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

import refactor_kg as rk

folder = Path(mkdtemp(prefix="own_csv_", dir="."))
path = folder / "facts.csv"
recorded, missing = rk.datasets.generate_world(100).graph.split(0.1, seed=0)
recorded.to_pandas().to_csv(path, sep=";", header=["Who", "Property", "Value"], index=False)

# %%
graph = rk.read_facts(path, columns=["Who", "Property", "Value"])
print(graph)
print(graph.to_pandas().tail(3))

# %%
table = pd.read_csv(path, sep=";", dtype=str, keep_default_na=False, na_values=[""]).dropna()
table["Property"] = table["Property"].str.lower()
graph = rk.KnowledgeGraph.from_pandas(table, columns=["Who", "Property", "Value"])

# %%
train, test = graph.split(0.05, seed=0)
model = rk.LinkPredictor().fit(train)
result = model.evaluate(test)
print(result)

# %%
model = model.transfer(graph, adapt=False)  # Now it knows the test facts too.
found = model.complete(k=8)
print(found)

# %%
fact = found["fact"][0]
answers = model.predict(rk.Fact(fact.relation, fact.entities[0], None), k=3)
print(answers)

# %%
why = model.explain(fact)
print(*why.facts[:4], sep="\n")
for term in why.rules[:4]:
    print(f"{term.contribution:+.2f}  {term.rule}")

why.to_html(folder / "why.html")
model.save(folder / "model.rkg")
