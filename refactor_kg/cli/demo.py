"""A tour on generated data."""

from typing import Annotated

from typer import Option

import refactor_kg as rk
from refactor_kg.cli import options, output

_SHOWN_RELATIONS = ("lives_in", "born_in", "citizen_of", "married_to", "child_of", "works_at")


def demo(
    people: Annotated[int, Option(min=30, help="People in each of the two worlds.")] = 200,
    seed: options.Seed = 0,
) -> None:
    """Train on one generated world, then find the missing facts of another."""
    home, abroad = (rk.datasets.generate_world(people, seed, number).graph for number in (0, 1))
    observed, hidden = abroad.split(0.1, seed)
    print("The data is generated: families, employers and cities, by rules with exceptions.\n")
    print(f"1. Train on one world: {home.num_facts:,} facts about {len(home.entities):,} entities.")
    print(f"   For example: {'; '.join(map(str, home.facts()[-2:]))}", flush=True)
    model = rk.LinkPredictor(seed=seed).fit(home)

    print(f"\n2. Move to a world that shares no entity with it, and hide {hidden.num_facts} facts.")
    model = model.transfer(observed, adapt=False)

    print("\n3. Ask for the first hidden fact of each kind:\n")
    first = {fact.relation: fact for fact in reversed(hidden.facts())}
    rows = [_ask(model, first[relation]) for relation in _SHOWN_RELATIONS if relation in first]
    output.print_table(rows, ["query", "best answer", "probability", "hidden answer"])
    print(f"\n4. Rank all of the hidden facts:\n\n{model.evaluate(hidden)}")
    home_town = first.get("lives_in", hidden.facts()[0])
    print(f"\n5. Ask why:\n\n{model.explain(home_town)}")


def _ask(model: "rk.LinkPredictor", fact: "rk.Fact") -> output.Record:
    query = rk.Fact(fact.relation, fact.entities[0], None)
    best = model.predict(query, k=1).iloc[0]
    return {
        "query": query,
        "best answer": best["entity"],
        "probability": float(best["probability"]),
        "hidden answer": fact.entities[1],
    }
