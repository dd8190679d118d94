"""An endless supply of distinct, pronounceable names."""

from collections.abc import Iterator
from itertools import count
from random import Random

FIRST_NAMES = (
    "Ada", "Amir", "Ana", "Ben", "Chen", "Clara", "Dev", "Elena", "Emil", "Farah", "Grace", "Hana",
    "Hugo", "Ines", "Ivan", "Jonas", "Kai", "Lena", "Leo", "Maya", "Mei", "Nia", "Noah", "Olga",
    "Omar", "Priya", "Rosa", "Sam", "Tariq", "Uma", "Vera", "Yuki",
)  # fmt: skip

_SYLLABLES = [consonant + vowel for consonant in "bdklmrstv" for vowel in "aeio"]
# All have one length, so a word's last letters tell its population.
_ENDINGS = ("ton", "vik", "mar", "dal", "sen", "lis", "ros", "nek", "han", "gor")
_STRIDE = 1_000_003  # A prime, so stepping by it visits every stem of a length once.


def invented_words(population: int, random: Random) -> Iterator[str]:
    """Words such as Kaloton, shortest first. No two populations share one."""
    lap, ending = divmod(population, len(_ENDINGS))
    suffix = _ENDINGS[ending] + (f"-{lap}" if lap else "")
    for length in count(2):
        num_stems = len(_SYLLABLES) ** length
        start = random.randrange(num_stems)
        for step in range(num_stems):
            yield _stem((start + step * _STRIDE) % num_stems, length).capitalize() + suffix


def _stem(number: int, length: int) -> str:
    base = len(_SYLLABLES)
    return "".join(_SYLLABLES[number // base**place % base] for place in range(length))
