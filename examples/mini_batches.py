"""Train your own model in mini-batches, on a typed graph of half a million facts."""

# %%
import torch
from torch import Tensor, nn
from torch_geometric.data import Data, HeteroData

import refactor_kg as rk
from refactor_kg.nn import FactLoader, RelationalHypergraphConv

torch.manual_seed(0)
people, cities = 100_000, 20
person = torch.arange(people)
home, asker = person % cities, person.repeat(4)
neighbour = (asker + cities * torch.randint(1, people // cities, asker.shape)) % people
friend = neighbour.where(torch.rand(asker.shape) < 0.7, torch.randint(people, asker.shape))

source = HeteroData(person={"num_nodes": people}, city={"num_nodes": cities})
source["person", "lives_in", "city"].edge_index = torch.stack([person, home])
source["person", "knows", "person"].edge_index = torch.stack([asker, friend])
graph = rk.KnowledgeGraph.from_pyg(source)
print(graph)

# %%
hetero = graph.to_hetero()
hetero["person"].token = torch.zeros(people, dtype=torch.long)
hetero["city"].token = 1 + torch.arange(cities)
data = hetero.to_homogeneous()
lives_in = hetero.edge_types.index(("person", "lives_in", "city"))
homes = (data.edge_type == lives_in).nonzero().flatten()
homes = homes[torch.randperm(len(homes))]
print(hetero.edge_types)

# %%
loader = FactLoader(data, [8, 8], batch_size=32, input_facts=homes[500:], shuffle=True, seed=0)
batch = next(iter(loader))
print(f"{len(loader)} batches; the first has {batch.num_nodes} nodes and {batch.num_edges} facts")
print("Its own facts among them:", int(torch.isin(batch.input_id, batch.e_id).sum()))


# %%
class Net(nn.Module):
    def __init__(self, channels: int = 32) -> None:
        super().__init__()
        self.embedding = nn.Embedding(1 + cities, channels)
        self.convs = nn.ModuleList(
            RelationalHypergraphConv(channels, channels, num_relations=2, max_arity=2)
            for _ in range(2)
        )
        self.readout = nn.Linear(channels, 1 + cities)

    def forward(self, batch: Data) -> Tensor:
        x = self.embedding(batch.token)
        for conv in self.convs:
            x = conv(x, batch.edge_index, batch.edge_type)
        return self.readout(x[batch.edge_label_index[0]])


def answers(batch: Data) -> Tensor:
    return batch.token[batch.edge_label_index[1]]


# %%
net = Net()
optimizer = torch.optim.Adam(net.parameters(), lr=0.03)
for _, batch in zip(range(120), loader, strict=False):
    optimizer.zero_grad()
    nn.functional.cross_entropy(net(batch), answers(batch)).backward()
    optimizer.step()

(test,) = FactLoader(data, [8, 8], batch_size=500, input_facts=homes[:500], seed=0)
accuracy = (net(test).argmax(1) == answers(test)).float().mean()
print(f"Right city for {accuracy:.0%} of 500 other people; chance is {1 / cities:.0%}")

# %%
world = rk.datasets.generate_world(60, nary=True).graph
is_wide = world.table.arity > 2
wide = next(iter(FactLoader(world, [4], 8, input_facts=is_wide, num_negatives=16, shuffle=True)))
print("Entities in each of its own facts:", wide.hyperedge_label_index[1].bincount().tolist())
print("In the sampled facts:", wide.hyperedge_index[1].bincount().unique().tolist())
