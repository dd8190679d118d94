"""How a few facts lead from one of a fact's entities to another."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Route[Node: Hashable](NamedTuple):
    stops: tuple[Node, ...]
    steps: tuple[int, ...]  # The place of the fact that leads from each stop to the next.


def find_route[Node: Hashable](
    ends: Sequence[Node], members: Sequence[Sequence[Node]]
) -> Route[Node] | None:
    """From the first of `ends` that the facts join to another, to the farthest such other.

    A fact about one entity has no other end, so its route goes as far as the facts lead.
    """
    ends = list(dict.fromkeys(ends))
    for start in ends:
        if not any(start in own for own in members):
            continue
        routes = _shortest_routes(start, members)
        found = list(routes.values())
        if len(ends) > 1:
            found = [routes[end] for end in reversed(ends) if end != start and end in routes]
        if found:
            return max(found, key=lambda route: len(route.steps))
    return None


def _shortest_routes[Node: Hashable](
    start: Node, members: Sequence[Sequence[Node]]
) -> dict[Node, Route[Node]]:
    places: dict[Node, list[int]] = {}
    for place, own in enumerate(members):
        for node in own:
            places.setdefault(node, []).append(place)
    routes, queue = {start: Route((start,), ())}, [start]
    for here in queue:
        stops, steps = routes[here]
        for place in places[here]:
            for node in members[place]:
                if node not in routes:
                    routes[node] = Route((*stops, node), (*steps, place))
                    queue.append(node)
    return routes
