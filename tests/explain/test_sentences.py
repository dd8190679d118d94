import pytest

from refactor_kg.explain.sentences import clause


@pytest.mark.parametrize(
    ("relation", "expected"),
    [
        ("genre", "the genre of A is B"),
        ("releaseYear", "the release year of A is B"),
        ("series", "the series of A is B"),
        ("status", "the status of A is B"),
        ("directed_by", "A is directed by B"),
        ("sequel_of", "A is sequel of B"),
        ("acted_in", "A acted in B"),
        ("belongs_to", "A belongs to B"),
        ("has_genre", "A has genre B"),
        ("stars", "A stars B"),
        ("directed", "A directed B"),
        ("music.artist.origin", "the music.artist.origin of A is B"),
        ("P57", "the P57 of A is B"),
    ],
)
def test_a_fact_reads_as_a_clause(relation, expected):
    assert clause("A", relation, "B") == expected
