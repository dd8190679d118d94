"""`python -m docs_tools.refresh [EXAMPLE...]` rewrites the tutorials' code, output and pictures."""

import sys

from docs_tools.pictures import PICTURES
from docs_tools.tutorials import TUTORIALS

if __name__ == "__main__":
    for name in sys.argv[1:] or TUTORIALS:
        tutorial = TUTORIALS[name]
        variables = tutorial.refresh()
        if name in PICTURES:
            tutorial.page.with_suffix(".svg").write_text(PICTURES[name](variables), "utf-8")
        print(tutorial.page)
