"""A benchmark for recommendation with a knowledge graph."""

import os

from refactor_kg.datasets.dataset import Dataset

_LINKS = "hwwang55/KGCN/66d38e0461bcb4a89d983b72f6b1e3b13d00ff78/data/music"
_PLAYS = "hwwang55/KGCN/master/data/music/user_artists.dat"


class LastFM(Dataset):
    """HetRec 2011's Last.FM users and artists, linked to a graph as in KGCN (Wang et al., 2019).

    `interactions` is a DataFrame of `user` and `item`, and `graph` has facts about the items.
    KGCN's numbers become the names `user7` and `e7`, so that a user is never taken for an artist.

    Args:
        root: The folder that has, or will get, `interactions.tsv` and `kg.txt`.

    Example:
        >>> data = rk.datasets.LastFM("data/lastfm")  # doctest: +SKIP
        >>> list(data.interactions.columns), data.graph.num_facts  # doctest: +SKIP
        (['user', 'item'], 15518)
    """

    def __init__(self, root: str | os.PathLike[str]) -> None:
        import pandas as pd

        super().__init__(root)
        self.graph = self._graph("kg.txt", f"{_LINKS}/kg.txt", _named_facts)
        path = self._file("interactions.tsv", _PLAYS, self._linked_plays)
        self.interactions = pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)

    def _linked_plays(self, plays: bytes) -> bytes:
        """Only the artists that the graph knows, however often they were played."""
        links = self._download(f"{_LINKS}/item_index2entity_id.txt", has_checksum=True)
        entity = dict(_rows(links))  # The result's checksum covers them.
        pairs = ((user, artist) for user, artist, _ in _rows(plays)[1:] if artist in entity)
        lines = {b"user%s\te%s\n" % (user, entity[artist]) for user, artist in pairs}
        return b"".join([b"user\titem\n", *sorted(lines)])


def _named_facts(content: bytes) -> bytes:
    return b"".join(b"e%s\t%s\te%s\n" % (h, r, t) for h, r, t in _rows(content))


def _rows(content: bytes) -> list[list[bytes]]:
    return [line.split() for line in content.splitlines()]
