"""A ground network whose atoms have probabilities: the mean-field side of variational EM."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from refactor_kg.facts.arrays import Floats, Ids
from refactor_kg.logic.learning.pseudo_likelihood import minimise


class ExpectedPseudoLikelihood:
    """Each atom's probability given its blanket, against its own probability as the target."""

    def __init__(self, gain: sparse.csr_array, target: Floats) -> None:
        self.gain, self.target = gain, target

    def loss(self, weight: Floats) -> tuple[float, Floats]:
        logit = self.gain @ weight
        loss = np.logaddexp(0, logit).sum() - self.target @ logit
        return loss, (expit(logit) - self.target) @ self.gain


def fit_soft_weights(
    gain: sparse.csr_array, target: Floats, group: Ids, num_groups: int, l2: float
) -> tuple[Floats, Floats]:
    """A weight for each column of `gain` `[atoms, formulas]`, and a bias for each group.

    No weight is negative. Otherwise a rule could win by marking its body's atoms as the observed
    ones, which says how the network was built and nothing about the world.
    """
    ones = np.ones(len(group)), (np.arange(len(group)), group)
    both = sparse.hstack([gain, sparse.csr_array(ones, (len(group), num_groups))], "csr")
    curvature = np.asarray(both.power(2).sum(0)).ravel() / 4
    objective = ExpectedPseudoLikelihood(both, target)
    weight, _ = minimise(objective.loss, l2, np.sqrt(curvature + l2), 100, gain.shape[1])
    return weight[: gain.shape[1]], weight[gain.shape[1] :]
