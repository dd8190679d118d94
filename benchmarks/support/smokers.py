"""The friends-and-smokers network, and generated worlds for it."""

from pathlib import Path

import numpy as np

QUERY = ["Smokes", "Cancer"]
SMOKERS = """
Friends(person, person)
Smokes(person)
Cancer(person)
{} Smokes(x) => Cancer(x)
{} Friends(x, y) => (Smokes(x) <=> Smokes(y))
"""


def smoking_and_cancer(random: np.random.Generator, people: int) -> tuple[np.ndarray, np.ndarray]:
    smokes = random.random(people) < 0.4
    return smokes, random.random(people) < np.where(smokes, 0.7, 0.2)


def write_smokers(folder: Path, people: int, known: float = 0.5) -> tuple[Path, Path]:
    """A full world, and one with only a share of the habits known and no diagnosis.

    There are four mutual friendships per person, and most join people of one habit.
    """
    random = np.random.default_rng(0)
    smokes, cancer = smoking_and_cancer(random, people)
    a, b = random.integers(people, size=(2, 12 * people))
    accepted = (a != b) & ((smokes[a] == smokes[b]) | (random.random(len(a)) < 0.4))
    pairs = np.unique(np.sort([a[accepted], b[accepted]], 0), axis=1).T
    pairs = random.permutation(pairs)[: 4 * people].tolist()
    friends = "".join(f"Friends(P{x}, P{y})\nFriends(P{y}, P{x})\n" for x, y in pairs)

    def stated(name: str, values: np.ndarray, share: float) -> str:
        shown = np.flatnonzero(random.random(people) < share)
        return "".join(f"{'' if values[i] else '!'}{name}(P{i})\n" for i in shown)

    train, test = folder / "train.db", folder / "test.db"
    train.write_text(friends + stated("Smokes", smokes, 1) + stated("Cancer", cancer, 1))
    test.write_text(friends + stated("Smokes", smokes, known))
    return train, test
