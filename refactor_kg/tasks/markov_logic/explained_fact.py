"""The fact that a user wants explained, checked and made unknown."""

from refactor_kg.errors import InputError
from refactor_kg.facts import Fact, FactLike, Vocabulary, as_fact
from refactor_kg.facts.fact import fact_names
from refactor_kg.graph import KnowledgeGraph
from refactor_kg.logic.grounding.atoms import Numbering
from refactor_kg.logic.grounding.network import GroundNetwork
from refactor_kg.logic.grounding.world import TableKind
from refactor_kg.logic.labels import fact_by_name
from refactor_kg.logic.syntax.evidence import Evidence
from refactor_kg.logic.syntax.program import Program, misfit


def as_declared_fact(value: FactLike, program: Program, graph: KnowledgeGraph | None) -> Fact:
    """By name, if it was written with the graph's labels."""
    fact = as_fact(value) if graph is None else fact_by_name(as_fact(value), graph)
    name, *entities = fact_names(fact)
    program.predicate(name)
    if problem := misfit(name, len(entities), program.predicates):
        raise InputError(f"In {fact}, {problem}.")
    return fact


def set_aside(fact: Fact, stated: Evidence, program: Program, query: list[str]) -> list[str]:
    """Withdraw the evidence that settles the fact, if any. Returns a note that says so."""
    predicate, domains = program.predicates[fact.relation], Numbering(program, stated).domains
    _check_constants(fact, program, domains)
    value = stated.value_of(fact, predicate, closed=fact.relation not in query)
    if value not in (0, 1):
        return []
    stated.withdraw(fact, predicate, domains)
    return [f"The evidence makes it {str(bool(value)).lower()}; that is set aside here."]


def inferred_fact(value: FactLike, network: GroundNetwork) -> Fact:
    """One of the network's atoms, or a fact that an exactly-one argument implies."""
    world = network.atoms.world
    fact = as_declared_fact(value, world.program, world.graph)
    _check_constants(fact, world.program, world.domains)
    is_atom = world.find(TableKind.UNKNOWN, [fact])[fact] >= 0
    if not is_atom and fact not in world.facts(fact.relation, world.atoms[fact.relation].implied):
        raise InputError(
            f"{fact} is no atom of this ground network, because the evidence settles it. To see "
            "what everything else says about it, pass the evidence in place of data."
        )
    return fact


def _check_constants(fact: Fact, program: Program, domains: dict[str, list[str]]) -> None:
    for kind, entity in zip(program.predicates[fact.relation].types, fact.entities, strict=True):
        Vocabulary(domains[kind], "entity").index(str(entity))
