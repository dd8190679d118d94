"""Whether a bare name in lower case is a variable, as in Alchemy, or a constant, as beside `?x`."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from refactor_kg.logic.syntax.printing import is_plain_variable

_USUAL_VARIABLE = re.compile(r"[a-z]\d*'*")


def marked_variables(tree: Any) -> set[str]:
    """The names that a parsed formula writes with `?`, bar those like `?_1`.

    Mined rules call an unused argument so, and saved networks have it beside bare variables.
    """
    children = (child for part in tree.iter_subtrees() for child in part.children)
    names = (child[1:] for child in children if getattr(child, "type", None) == "VARIABLE")
    return {name for name in names if not name.startswith("_")}


@dataclass(frozen=True)
class BareNames:
    """How to read them in one formula."""

    marked_here: Collection[str]
    marked_in_file: Collection[str]
    declared: Collection[str] = ()  # The constants of the file's domains.

    @property
    def are_variables(self) -> bool:
        return not self.marked_in_file

    def is_ambiguous(self, name: str) -> bool:
        """Whether the name may be meant as a variable, although the file has `?` variables."""
        if self.are_variables or name in self.declared:
            return False
        # A formula with no `?x` may be Alchemy's, even with a `?X`, which it can't write bare.
        is_marked = any(map(is_plain_variable, self.marked_here))
        return not is_marked or name in self.marked_in_file or bool(_USUAL_VARIABLE.fullmatch(name))
