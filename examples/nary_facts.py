"""Predict and explain facts of more than two entities."""

# %%
import refactor_kg as rk

graph, hidden = rk.datasets.generate_world(80, nary=True).graph.split(0.1, seed=0)
for relation in ("works_at", "job", "degree"):
    print(next(fact for fact in graph.facts() if fact.relation == relation))

# %%
model = rk.LinkPredictor("rules").fit(graph)
result = model.evaluate(hidden)
print(result.by_arity.round(2))

# %%
fact = next(fact for fact in hidden.facts() if fact.relation == "job")
person, employer, subject = fact.entities
queries = [
    rk.Fact("job", None, employer, subject),
    rk.Fact("job", person, None, subject),
    rk.Fact("job", person, employer, None),
]
answers = model.predict(queries, k=1)
print("Hidden:", fact)
print(answers.round(2).to_string())

# %%
why = model.explain(fact, position=1)
for term in why.rules[:5]:
    print(f"{term.contribution:+.2f}  {term.rule}")
