"""Tidy what a language model extracted, and then complete it."""

# %%
import json
import random
import tempfile
from pathlib import Path

import refactor_kg as rk

true = rk.datasets.generate_world(100).graph
extracted, _ = true.split(0.1)
noise, rows = random.Random(0), []
for fact in extracted.facts():
    if len(fact.entities) == 2:
        subject, value = fact.entities
        if noise.random() < 0.1:
            subject = noise.choice([subject.lower(), subject.replace(" ", "_")])
        if noise.random() < 0.15:
            value = noise.choice(["Person", "Place", "place", "N/A", "", fact.relation])
        rows.append({"subject": subject, "predicate": fact.relation, "object": value})
folder = tempfile.TemporaryDirectory()
path = Path(folder.name, "triples.json")
path.write_text(json.dumps(rows))

# %%
raw = rk.read_facts(path, skip_bad_rows=True)
before = rk.LinkPredictor().fit(raw, adapt=False).complete(25)
print(raw)
print(before.head(5).round(2))

# %%
spellings = raw.lookalikes()
print(spellings.head(4))
merged = raw.rename(spellings)
print(merged)

# %%
facts = merged.to_pandas()
print(facts.groupby("tail")["relation"].nunique().nlargest(6))

# %%
placeholders = {"Person", "Place", "N/A", *merged.relations}
tidy = merged - [fact for fact in merged.facts() if placeholders.intersection(fact.entities)]
after = rk.LinkPredictor().fit(tidy, adapt=False).complete(25)
print(after.head(5).round(2))

# %%
right = [sum(fact in true for fact in found["fact"]) for found in (before, after)]
print(f"True among the top 25: {right[0]} before, {right[1]} after")
folder.cleanup()
