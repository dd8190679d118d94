"""Every public callable describes its arguments and its result, and has an example."""

import inspect
import pathlib
import pkgutil
import re
from annotationlib import Format
from functools import cached_property

import refactor_kg as rk
from refactor_kg.evaluation.validation import Validation
from refactor_kg.explain import Grounding, Part, Path, RuleContribution
from refactor_kg.facts import Vocabulary
from refactor_kg.logic.grounding.network import AtomNames, GroundNetwork
from refactor_kg.tasks.link_prediction.evaluation import Evaluation
from refactor_kg.tasks.queries.witness import Witness
from refactor_kg.training.history import History

PAGES = pathlib.Path(__file__).parents[2] / "docs" / "reference"
PACKAGES = [rk, *filter(inspect.ismodule, (getattr(rk, name) for name in rk.__all__))]
RESULTS = [Evaluation, Witness, Path, GroundNetwork, AtomNames, Vocabulary]
RECORDS = [RuleContribution, Part, Grounding]  # Only read, so they need no example.
FIELDS_ONLY = [Validation, History]  # Their page shows no members.
INTERFACES = [rk.models.Scorer, rk.models.Trainable]  # CONTRIBUTING.md has their methods' example.
HIDDEN = {"reset_parameters", "message", "extra_repr", "open", "close", "spelled"}  # By the pages.
HIDDEN |= {"name_for", "label", "described", "described_like", "extended"}  # Of `Vocabulary`.
FOR_PYG = {"propagate", "collect", "is_node_attr", "is_edge_attr"}  # Its hooks, some generated.


def is_ours(value):
    return getattr(value, "__module__", "").startswith("refactor_kg")


def members(cls):
    """Those of the top-level classes include what they inherit, as on their page."""
    owners = cls.__mro__ if cls.__name__ in rk.__all__ else [cls]
    for owner in filter(is_ours, owners):
        for name in vars(owner):
            if not (name.startswith("_") or name in HIDDEN | FOR_PYG):
                yield name, getattr(cls, name)


def gaps(value, text, has_example):
    signature = inspect.signature(value, annotation_format=Format.STRING)
    for name in () if value is GroundNetwork else signature.parameters:  # PyG's constructor
        is_inherited = inspect.isclass(value) and name in ("args", "kwargs")
        if not (name == "self" or is_inherited or re.search(rf"(?m)^ +\**{name}: \S", text)):
            yield f"the argument {name}"
    returns = not inspect.isclass(value) and signature.return_annotation != "None"
    if returns and not re.search(r"(?m)^(Returns|Yields):$", text):
        yield "its result"
    if not (has_example or ">>> " in text):
        yield "an example"


def member_gaps(cls, name, member):
    if isinstance(member, property | cached_property):
        return [] if inspect.getdoc(member) else ["a description"]
    if not (inspect.isroutine(member) and is_ours(member)):
        return []
    if issubclass(cls, rk.models.Method) and cls is not rk.models.Method:
        return []  # A method's page has only its options.
    is_shown = name == "forward" or f".{name}(" in cls.__doc__ or cls in INTERFACES
    return gaps(member, inspect.getdoc(member) or "", is_shown)


def test_public_names_are_documented():
    public = [getattr(package, name) for package in PACKAGES for name in package.__all__]
    missing = set()
    for value in filter(callable, [*public, *RESULTS, *RECORDS]):
        found = gaps(value, inspect.cleandoc(value.__doc__ or ""), value in RECORDS)
        missing |= {f"{value.__name__} lacks {gap}" for gap in found}
        for name, member in members(value) if inspect.isclass(value) else ():
            found = member_gaps(value, name, member)
            missing |= {f"{value.__name__}.{name} lacks {gap}" for gap in found}
    for value in FIELDS_ONLY:
        found = gaps(value, inspect.getdoc(value), has_example=True)
        missing |= {f"{value.__name__} lacks {gap}" for gap in found}
    assert not missing, "\n".join(sorted(missing))


def test_each_package_has_a_page_and_the_pages_show_nothing_unchecked():
    text = "\n".join(page.read_text("utf-8") for page in PAGES.glob("*.md"))
    shown = set(map(pkgutil.resolve_name, re.findall(r"(?m)^::: (\S+)", text)))
    assert {*PACKAGES} <= shown <= {*PACKAGES, *RESULTS, *RECORDS, *FIELDS_ONLY}
