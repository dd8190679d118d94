"""Learn the weights of formulas in a generated town, and reason about other people."""

# %%
from itertools import permutations
from random import Random

import refactor_kg as rk

mln = rk.MarkovLogicNetwork.parse("""
Friends(person, person)
Smokes(person)
Coughs(person)

Smokes(x)
Coughs(x)
Smokes(x) => Coughs(x)
Friends(x, y) => (Smokes(x) <=> Smokes(y))
""")
query = ["Smokes", "Coughs"]

# %%
random, town = Random(0), []
for circle in range(100):
    friends = [f"P{circle}_{number}" for number in range(3)]
    town += [rk.Fact("Friends", *pair) for pair in permutations(friends, 2)]
    habit = 0.8 if random.random() < 0.4 else 0.1
    for person in friends:
        smokes = random.random() < habit
        if smokes:
            town.append(rk.Fact("Smokes", person))
        if random.random() < (0.7 if smokes else 0.1):
            town.append(rk.Fact("Coughs", person))

mln.fit(town, query)
for weight, formula in zip(mln.weights, mln.formulas, strict=True):
    print(f"{weight:+.2f}  {formula}")

# %%
pairs = ["AB", "AC", "BC", "CD", "DE"]
evidence = [rk.Fact("Friends", *both) for pair in pairs for both in permutations(pair)]
evidence += ["Smokes(A)", "Coughs(B)"]
beliefs = mln.infer(evidence, query)
print(beliefs.round(2))

# %%
why = mln.explain("Smokes(B)", evidence, query)
print(why)

# %%
data = mln.ground(evidence, query)
data.prior[data.atoms.index("Smokes(D)")] = 3.0
with_test = mln.infer(data)
print(with_test.head(4).round(2))

# %%
for hyperedge in range(data.num_edges):
    formula = data.ground_formulas(hyperedge)[0]
    if str(formula).startswith(("Friends(D, E)", "Friends(E, D)")):
        data.hyperedge_weight[hyperedge] = 0
apart = mln.infer(data)
print(apart.head(4).round(2))
