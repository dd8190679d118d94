"""Answer questions of several facts, and recommend items. Each result comes with its facts."""

# %%
from random import Random

import refactor_kg as rk

graph, hidden = rk.datasets.generate_world(100).graph.split(0.1, seed=0)
model = rk.LinkPredictor("rules").fit(graph)

cities = model.query("parent_of(Farah Mivoton, ?child) & lives_in(?child, ?y)", k=3)
for city, score, witness in cities.itertuples(index=False):
    print(f"{score:.2f}  {city}")
    for step in witness.steps:
        print(f"        {step.status}: {step.fact}")

# %%
question = "works_at(?who, Votaton Foods) & !born_in(?who, Sasoton)"
incomers = model.query(question, target="?who", k=5)
print(incomers[["entity", "score"]].round(2))

# %%
books = [(f"Book {number}", "written_by", f"Author {number % 10}") for number in range(60)]
random, loans = Random(0), []
for reader in range(80):
    authors = random.sample(range(10), 2)
    liked = [f"Book {number}" for number in range(50) if number % 10 in authors]
    loans += [(f"R{reader}", book) for book in random.sample(liked, 5)]

library = rk.Recommender().fit(loans, books)
picks = library.recommend("R0", k=3)
print(*picks["path"], sep="\n")

# %%
for_newcomer = library.recommend(history=["Book 3"], k=2)
print(*for_newcomer["path"], sep="\n")

# %%
unread = library.scores([("R0", f"Book {number}") for number in range(50, 60)])
print("The best of the books that nobody has borrowed:", 50 + int(unread.argmax()))
