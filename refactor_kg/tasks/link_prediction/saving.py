"""A link predictor's model file."""

from pathlib import Path

import torch

from refactor_kg.evaluation.validation import Validation
from refactor_kg.persistence.contents import LINK_PREDICTOR, pack_graph, unpack_graph
from refactor_kg.persistence.model_file import read_model_file, write_model_file
from refactor_kg.persistence.parts import pack_model, unpack_model
from refactor_kg.probability.calibration import Calibration
from refactor_kg.probability.thresholds import Thresholds
from refactor_kg.probability.verdicts import Verdicts
from refactor_kg.tasks.fitted import Fitted


def save(fitted: Fitted, path: Path, overwrite: bool) -> None:
    settings, groups = contents = pack_model(fitted.recipe, fitted.scorer)
    settings["kind"] = LINK_PREDICTOR
    settings["validation"] = fitted.validation and fitted.validation._asdict()
    groups |= {"graph": pack_graph(fitted.graph), "calibration": fitted.calibration.named()}
    if fitted.thresholds is not None:
        groups["thresholds"] = fitted.thresholds.named()
    if fitted.valid is not None:
        groups["valid"] = pack_graph(fitted.valid)
    if fitted.verdicts is not None:
        groups["verdicts"] = fitted.verdicts.named()
    write_model_file(path, contents, overwrite)


def load(path: Path, device: torch.device) -> Fitted:
    with read_model_file(path, LINK_PREDICTOR) as contents:
        groups, graph = contents.groups, unpack_graph(contents.groups["graph"])
        recipe, scorer = unpack_model(contents, graph, device)
        validation = contents.settings.get("validation")
        return Fitted(
            recipe,
            graph,
            scorer,
            Calibration.from_named(groups["calibration"]),
            unpack_graph(groups["valid"]) if "valid" in groups else None,
            Thresholds.from_named(groups["thresholds"]) if "thresholds" in groups else None,
            validation and Validation(**validation),
            verdicts=Verdicts.from_named(groups["verdicts"], graph)
            if "verdicts" in groups
            else None,
        )
