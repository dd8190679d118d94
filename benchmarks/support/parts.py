"""A model as the tasks' functions take it, so that its parts can be evaluated one by one."""

from dataclasses import replace

import refactor_kg as rk
from refactor_kg.models.base.recipe import Recipe
from refactor_kg.probability.calibration import Calibration
from refactor_kg.tasks.fitted import Fitted


def uncalibrated(model: rk.LinkPredictor, valid: rk.KnowledgeGraph | None = None) -> Fitted:
    """It ranks as the model does, if `valid` is what the model was fitted with."""
    return Fitted(model.recipe, model.graph, model.scorer, Calibration(), valid)


def part_alone(fitted: Fitted, name: str) -> Fitted:
    recipe = Recipe.resolve(fitted.recipe.parts[name], fitted.graph, fitted.recipe.seed)
    return replace(fitted, recipe=recipe, scorer=fitted.parts[name])
