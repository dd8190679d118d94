"""A ReFactor GNN's layers are steps of gradient descent on DistMult."""

# %%
import torch
from torch.nn.functional import cross_entropy

import refactor_kg as rk
from refactor_kg.nn import ReFactorConv, StateCache

torch.manual_seed(0)
graph = rk.datasets.generate_world(60).graph
data = graph.to_pyg()
edge_index, edge_type = data.edge_index, data.edge_type

conv = ReFactorConv(32, len(graph.relations), step_size=0.05).double().requires_grad_(False)
torch.nn.init.normal_(conv.relation.weight)
start = 0.1 * torch.randn(data.num_nodes, 32, dtype=torch.double)


def loss(x: torch.Tensor) -> torch.Tensor:
    head, tail = edge_index
    scores = (x[head] * conv.relation(edge_type)) @ x.T  # [edges, nodes]
    return cross_entropy(scores, tail, reduction="sum")


# %%
embeddings = start.clone().requires_grad_()
optimizer = torch.optim.SGD([embeddings], lr=0.05)
states = start
losses = [(loss(start).item(),) * 2]

for _ in range(20):
    optimizer.zero_grad()
    loss(embeddings).backward()
    optimizer.step()  # A step of training,
    states = conv(states, edge_index, edge_type)  # and a layer of the GNN.
    losses.append((loss(embeddings).item(), loss(states).item()))

print(f"Loss: {losses[0][1]:.0f} at first, {losses[-1][1]:.0f} after 20 layers")
print("The same vectors:", torch.allclose(states, embeddings, rtol=0, atol=1e-9))

# %%
cache = StateCache(start, depth=3)
cached = []
for _ in range(6):
    cached.append(round(loss(cache(conv, edge_index, edge_type)).item()))
    cache.end_pass()
print(cached)

# %%
abroad, hidden = rk.datasets.generate_world(60, population=1).graph.split(0.2, seed=0)
method = rk.models.ReFactor(depth=3, channels=64, steps=100)
model = rk.LinkPredictor(method).fit(graph)
result = model.transfer(abroad, adapt=False).evaluate(hidden)
print(result)
