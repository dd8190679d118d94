"""`python -m docs_tools.refresh [EXAMPLE or PAGE...]` rewrites the docs' output and pictures."""

import sys

from docs_tools.pictures import PICTURES, evidence
from docs_tools.tutorials import ROOT, TUTORIALS, refresh_outputs

GUIDES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]
GUIDES.remove("docs/tour.md")  # It shows an example file, like a tutorial.

if __name__ == "__main__":
    for name in sys.argv[1:] or [*TUTORIALS, *GUIDES]:
        if name.endswith(".md"):
            variables = refresh_outputs(ROOT / name)
            if name == "README.md":
                (ROOT / "docs/explanation.svg").write_text(evidence(variables), "utf-8")
        else:
            variables = TUTORIALS[name].refresh()
            if name in PICTURES:
                picture = TUTORIALS[name].page.with_suffix(".svg")
                picture.write_text(PICTURES[name](variables), "utf-8")
        print(name)
