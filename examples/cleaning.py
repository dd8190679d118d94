"""Plant errors in a generated graph, and find them without labels."""

# %%
import refactor_kg as rk

errors = [
    rk.Fact("parent_of", "Farah Ridaton", "Dev Ridaton"),  # Dev is the parent.
    rk.Fact("works_at", "Dematon Foods", "Ada Somiton"),  # Swapped columns.
    rk.Fact("married_to", "Ada Biraton", "Ada Biraton"),  # A copied cell.
    rk.Fact("born_in", "Tariq Somiton", "Kereton"),  # A second birthplace.
    rk.Fact("citizen_of", "Leo Setoton", "Kititon Bank"),  # Not a country.
    rk.Fact("lives_in", "Priya Kobotn", "Kereton"),  # A misspelt name.
]
graph = rk.datasets.generate_world(100).graph + errors

# %%
report = rk.audit(graph)
for fact, suspicion, reason in report.head(7).itertuples(index=False):
    print(f"{suspicion:.2f}  {fact}\n      {reason}")

# %%
print(report[report["fact"].isin(errors)][["fact", "suspicion"]].round(2))

# %%
lost = rk.Fact("citizen_of", "Leo Setoton", "Vimoton Republic")
exception = rk.Fact("works_at", "Ana Setoton", "Siketon Motors")
second = rk.audit(graph - [lost], corrections=True, trusted=[exception])
print(second.set_index("fact")["correction"][errors[4]])

# %%
confirmed = {fact for fact in report["fact"][:10] if fact in errors}  # Your judgement goes here.
cleaned = graph - list(confirmed)
print(graph.num_facts, "facts before,", cleaned.num_facts, "after")
