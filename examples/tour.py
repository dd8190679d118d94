"""Everything, briefly, on generated data."""

# %%
from tempfile import TemporaryDirectory

import torch

import refactor_kg as rk

graph, hidden = rk.datasets.generate_world(50).graph.split(0.1, seed=0)
print(graph)
print(graph.facts()[-1])

# %%
model = rk.LinkPredictor().fit(graph)
result = model.evaluate(hidden)
answers = model.predict("citizen_of(Priya Bekoton, ?)", k=2)
print(f"MRR {result.mrr:.2f}", answers, model.complete(k=2), sep="\n")

# %%
why = model.explain("parent_of(Olga Doviton, Maya Doviton)")
print(*why.facts[:3], why.rules[0].rule, sep="\n")

# %%
witness = model.query("citizen_of(Priya Bekoton, ?x) & city_of(?y, ?x)", k=1)["witness"][0]
print(witness)

# %%
abroad, unknown = rk.datasets.generate_world(50, population=1).graph.split(0.1, seed=0)
with TemporaryDirectory() as folder:
    model.save(f"{folder}/model.rkg")
    moved = rk.load(f"{folder}/model.rkg").transfer(abroad, adapt=False)
print(f"MRR {moved.evaluate(unknown).mrr:.2f}")

# %%
mistakes = [rk.Fact("married_to", "Ada Biraton", "Ada Biraton")]
worst = rk.audit(rk.datasets.generate_world(100).graph + mistakes).iloc[0]
print(worst["fact"], worst["reason"], sep="\n")

# %%
mln = rk.MarkovLogicNetwork.parse("Smokes(person)\nCoughs(person)\n1.5 Smokes(x) => Coughs(x)")
beliefs = mln.infer(["Smokes(A)"], query=["Coughs"])
print(beliefs)

# %%
likes = [("U1", "Film A"), ("U2", "Film A"), ("U2", "Film B"), ("U3", "Film C")]
films = [("Film A", "directed_by", "Director"), ("Film D", "directed_by", "Director")]
picks = rk.Recommender().fit(likes, films).recommend("U1", k=2)
print(*picks["path"], sep="\n")

# %%
data = graph.to_pyg()
conv = rk.nn.ReFactorConv(16, num_relations=len(graph.relations))
out = conv(torch.randn(data.num_nodes, 16), data.edge_index, data.edge_type)
print(out.shape)
