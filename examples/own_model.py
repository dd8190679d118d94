"""Our layers inside a PyG model that learns where a person's children work."""

# %%
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.loader import DataLoader
from torch_geometric.nn import MLP

import refactor_kg as rk
from refactor_kg.nn import ConditionalConv

torch.manual_seed(0)
home = rk.datasets.generate_world(60, population=0).graph
abroad = rk.datasets.generate_world(60, population=1).graph.with_relations_of(home)


def questions(graph: rk.KnowledgeGraph) -> list[Data]:
    """A copy of the graph for each parent: `x` marks the parent, and `y` the answers."""
    edges, facts = graph.to_pyg(), graph.to_pandas()
    parents, jobs = (facts[facts["relation"] == name] for name in ("parent_of", "works_at"))
    samples = []
    for parent, paths in parents.merge(jobs, left_on="tail", right_on="head").groupby("head_x"):
        x, y = torch.zeros(2, graph.num_nodes, 1)
        x[graph.entities.index(parent)] = 1
        y[graph.entities.ids(paths["tail_y"])] = 1
        samples.append(Data(x, edges.edge_index, y=y, edge_type=edges.edge_type))
    return samples


train, test = questions(home), questions(abroad)
print(len(train), "samples such as", train[0])


# %%
class Net(nn.Module):
    def __init__(self, num_relations: int, channels: int = 32) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.randn(1, channels))
        self.convs = nn.ModuleList(ConditionalConv(channels, num_relations) for _ in range(2))
        self.readout = MLP([channels, channels, 1], act="gelu", norm=None)

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor) -> Tensor:
        x = x * self.query
        for conv in self.convs:
            x = conv(x, edge_index, edge_type, self.query)
        return self.readout(x)


# %%
net = Net(len(home.relations))
optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
for _ in range(60):
    for batch in DataLoader(train, batch_size=8, shuffle=True):
        optimizer.zero_grad()
        logits = net(batch.x, batch.edge_index, batch.edge_type)
        nn.functional.binary_cross_entropy_with_logits(logits, batch.y).backward()
        optimizer.step()

batch = Batch.from_data_list(test)
chosen = net(batch.x, batch.edge_index, batch.edge_type) > 0
right = batch.y[chosen].sum()
precision, recall = right / chosen.sum(), right / batch.y.sum()
print(f"On the other graph: precision {precision:.2f}, recall {recall:.2f}")

# %%
explainer = Explainer(
    net,
    GNNExplainer(epochs=100, lr=0.05, edge_size=0.05),
    explanation_type="model",
    edge_mask_type="object",
    model_config={"mode": "binary_classification", "task_level": "node", "return_type": "raw"},
)
sample = test[0]
parent, firm = int(sample.x.argmax()), int(sample.y.argmax())
mask = explainer(sample.x, sample.edge_index, edge_type=sample.edge_type, index=firm).edge_mask

print(f"Why {abroad.entities[firm]} for {abroad.entities[parent]}?")
facts = abroad.facts()  # In the order of the edges.
for edge in mask.topk(3).indices:
    print(f"{mask[edge]:.2f}  {facts[edge]}")
