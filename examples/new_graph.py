"""Train on one graph, and predict on another that shares no entity with it."""

# %%
import refactor_kg as rk

home = rk.datasets.generate_world(60, population=0).graph
abroad, hidden = rk.datasets.generate_world(80, population=1).graph.split(0.2, seed=0)
print("Shared entities:", len(set(home.entities) & set(abroad.entities)))

model = rk.LinkPredictor().fit(home)
frozen = model.transfer(abroad, adapt=False)
before = frozen.evaluate(hidden)
print(before)

# %%
city = next(fact for fact in abroad.facts() if fact.relation == "city_of").entities[0]
news = [("Newcomer", "works_at", "New Firm"), ("New Firm", "located_in", city)]
updated = frozen.transfer(abroad + news, adapt=False)
answers = updated.predict("lives_in(Newcomer, ?)", k=2)
print("New Firm is in", city)
print(answers)

# %%
renamed, renamed_hidden = (
    graph.to_pandas().replace("lives_in", "resides_in") for graph in (abroad, hidden)
)
at_once = model.transfer(renamed, adapt=False).evaluate(renamed_hidden)
print(f"MRR {at_once.mrr:.3f}")

# %%
adapted = model.transfer(renamed)
after = adapted.evaluate(renamed_hidden)
learned = after.by_relation.set_index("relation")["mrr"]["resides_in"]
print(f"MRR {after.mrr:.3f} in all, and {learned:.3f} on resides_in")
