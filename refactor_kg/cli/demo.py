"""A tour on generated data."""

from typing import Annotated

from typer import Option

import refactor_kg as rk
from refactor_kg.cli import options, output

_SHOWN_RELATIONS = ("lives_in", "born_in", "citizen_of", "married_to", "child_of", "works_at")


def demo(
    people: Annotated[int, Option(min=30, help="People in the world.")] = 200,
    seed: options.Seed = 0,
) -> None:
    """Find the missing facts of a generated world, with no training."""
    observed, hidden = rk.datasets.generate_world(people, seed).graph.split(0.1, seed)
    print("The data is generated: families, employers and cities, by rules with exceptions.\n")
    size = f"{observed.num_facts:,} facts about {len(observed.entities):,} entities"
    print(f"1. Hide {hidden.num_facts} facts, and keep {size}.")
    print(f"   For example: {'; '.join(map(str, observed.facts()[-2:]))}")
    print("\n2. Count the patterns among them. Nothing is trained.", flush=True)
    model = rk.LinkPredictor(seed=seed).fit(observed, adapt=False)

    print("\n3. Ask for the first hidden fact of each kind:\n")
    first = {fact.relation: fact for fact in reversed(hidden.facts())}
    rows = [_ask(model, first[relation]) for relation in _SHOWN_RELATIONS if relation in first]
    output.print_table(rows, ["query", "best answer", "probability", "hidden answer"])
    print(f"\n4. Rank all of the hidden facts:\n\n{model.evaluate(hidden)}")
    home_town = first.get("lives_in", hidden.facts()[0])
    print(f"\n5. Ask why:\n\n{model.explain(home_town)}")


def _ask(model: rk.LinkPredictor, fact: rk.Fact) -> output.Record:
    query = rk.Fact(fact.relation, fact.entities[0], None)
    best = model.predict(query, k=1).iloc[0]
    return {
        "query": query,
        "best answer": best["entity"],
        "probability": float(best["probability"]),
        "hidden answer": fact.entities[1],
    }
