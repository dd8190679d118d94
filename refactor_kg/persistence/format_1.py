"""From format 1, which release 0.1.0 wrote, to format 2.

Format 1 left many options open, and derived them from the graph on loading. The thresholds that it
did so by are frozen here: never change them along with the recipe's.
"""

from typing import Any

from refactor_kg.graph import KnowledgeGraph
from refactor_kg.persistence.contents import (
    CHECKPOINT,
    RECOMMENDER,
    Contents,
    NeedsOtherCode,
    Tensors,
    unpack_graph,
)
from refactor_kg.probability.released_clues import RELEASED_CLUES
from refactor_kg.rules.atoms import AtomCodec
from refactor_kg.rules.chains import typical_walks

Options = dict[str, Any]
Part = tuple[str, Options, str]  # Its kind, its options, and the prefix of its tensors' names.

_GROUND_OPTIONS = "rounds", "learn_weights", "min_confidence", "missing"
_INNER_METHODS = {
    "hybrid": {"network": "conditional", "rules": "rules", "embeddings": "complex", "ram": "ram"},
    "hypermln": {"rules": "rules"},
}
_ADDED_OPTIONS = {
    "conditional": ["sampled"],
    "rules": ["sampled"],
    "distmult": ["sampled", "sparse"],
    "complex": ["sampled", "sparse"],
    "ram": ["sparse"],
    "hype": ["sparse"],
    "refactor": ["sparse", "seed"],
}


def converted(contents: Contents) -> Contents:
    old, groups = contents
    if old["kind"] == CHECKPOINT:
        raise NeedsOtherCode(
            "was written by refactor_kg 0.1, whose training had other stages. That release can "
            "finish the run, and this one opens the model."
        )
    graph, name, weights = unpack_graph(groups["graph"]), old["method"], groups.pop("weights")
    parts = _parts(name, old.get("fitted_options", old["options"]), weights)
    settings = {"kind": old["kind"], "seed": old["seed"], "parts": {}}
    settings["method"] = _as_given(name, old["options"])
    for part, (kind, options, prefix) in parts.items():
        options = _well_typed(kind, options)
        derived = _derived(kind, options, graph, old["seed"])
        settings["parts"][part] = _described(kind, options | derived)
        groups[f"part {part}"] = _tensors_of(prefix, weights, graph)
    if name in ("hybrid", "hypermln"):
        groups["ensemble"] = _ensemble(list(parts), weights, graph)
    if old["kind"] == RECOMMENDER:
        settings["num_items"], settings["first_user"] = old["sizes"]
    else:
        # Of its calibration, only the scores' scale still applies. Its thresholds need all of it.
        coefficients = groups["calibration"]["coefficients"]
        groups["calibration"] = {"log_scale": coefficients[0]}
        if thresholds := groups.get("thresholds"):
            thresholds |= zip(RELEASED_CLUES, thresholds.pop("weight").unbind(1), strict=True)
            thresholds["released"] = coefficients
    return Contents(settings, groups)


def _described(kind: str, options: Options) -> dict[str, Any]:
    return {"kind": kind, "version": 1, "options": options, "methods": {}}


def _parts(name: str, options: Options, weights: Tensors) -> dict[str, Part]:
    if name == "hypermln":
        inner, ground = options["embeddings"], {key: options[key] for key in _GROUND_OPTIONS}
        return {
            "embeddings": (inner["method"], inner["options"], "embeddings."),
            "rules": ("rules", options["rules"], "rules."),
            "ground_rules": ("ground_rules", ground, "network."),
        }
    if name != "hybrid":
        return {name: (name, options, "")}
    parts = {
        "network": ("conditional", options["network"], "network."),
        "rules": ("rules", options["rules"], "rules."),
    }
    if "embeddings.mixture" in weights:
        parts["embeddings"] = "ram", options["ram"], "embeddings."
    elif "embeddings.entity" in weights:
        parts["embeddings"] = "complex", options["embeddings"], "embeddings."
    return parts


def _as_given(kind: str, options: Options) -> dict[str, Any]:
    """The user's own method, where the options that format 2 adds are left open."""
    inner = {
        key: _as_given(inner_kind, options[key])
        for key, inner_kind in _INNER_METHODS.get(kind, {}).items()
        if options[key] is not None
    }
    if kind == "hypermln":
        embeddings = options["embeddings"]
        inner["embeddings"] = _as_given(embeddings["method"], embeddings["options"])
    own = _well_typed(kind, {key: value for key, value in options.items() if key not in inner})
    return _described(kind, dict.fromkeys(_ADDED_OPTIONS.get(kind, ())) | own) | {"methods": inner}


def _well_typed(kind: str, options: Options) -> Options:
    """Release 0.1 took False for 0, and no `num_samples` for the exact global term."""
    if kind == "refactor" and options["num_samples"] is None:
        options = options | {"num_samples": 128, "global_term": "exact"}
    return {key: _as_number(key, value) for key, value in options.items()}


def _as_number(key: str, value: Any) -> Any:
    is_flag = key in ("sampled", "learn_weights")
    return int(value) if isinstance(value, bool) and not is_flag else value


def _derived(kind: str, options: Options, graph: KnowledgeGraph, seed: int) -> Options:
    is_large = len(graph.table.member) > 600_000 or graph.num_nodes > 30_000
    has_many_rows = graph.num_nodes > 100_000
    match kind:
        case "conditional":
            return {"sampled": is_large}
        case "rules":
            is_dense = typical_walks(graph.table, graph.arity, 3) > options["walk_budget"]
            return {"sampled": is_large, "max_length": options["max_length"] or 3 - is_dense}
        case "ram" | "hype":
            return {"sparse": has_many_rows}
        case "distmult" if (graph.arity != 2).any():
            n3 = 0.02 if options["n3"] is None else options["n3"]
            return {"sampled": True, "sparse": has_many_rows, "n3": n3}
        case "distmult" | "complex":
            return _derived_for_factorization(options, graph, is_large)
        case "refactor":
            term = options["global_term"]
            term = {"auto": "sampled" if is_large else "exact"}.get(term, term)
            return {"global_term": term, "sparse": is_large and term == "sampled", "seed": seed}
    return {}


def _derived_for_factorization(options: Options, graph: KnowledgeGraph, is_large: bool) -> Options:
    sampled, n3 = options.get("sampled"), options["n3"]
    if sampled is None:
        sampled = is_large or graph.num_nodes * graph.num_facts > 75_000_000
    if n3 is None:
        n3 = min(max(0.3 * graph.num_nodes / graph.num_facts, 0.02), 0.1) if sampled else 0.02
    return {"sampled": sampled, "sparse": sampled, "n3": n3}


def _tensors_of(prefix: str, weights: Tensors, graph: KnowledgeGraph) -> Tensors:
    own = {key.removeprefix(prefix): weights[key] for key in weights if key.startswith(prefix)}
    if "weights.rules" in own:  # Rows as `rules/table.py` has them.
        atoms = AtomCodec(graph.arity).to_tensors(own.pop("weights.rules"))
        own |= {f"atoms.{name}": tensor for name, tensor in atoms.items()}
    return own


def _ensemble(names: list[str], weights: Tensors, graph: KnowledgeGraph) -> Tensors:
    """`hybrid` had a second row of weights for entities with embeddings, and `hypermln` one row."""
    mix, nobody = weights["mix"].expand(2, 3), graph.arity.new_zeros(graph.num_nodes).bool()
    embedded = {"embedded": weights.get("embedded", nobody), "embedded_relations": graph.arity >= 0}
    return embedded | {
        f"{kind}.{name}": mix[row, place]
        for row, kind in enumerate(("weight_without_optional", "weight"))
        for place, name in enumerate(names)
    }
