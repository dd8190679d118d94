"""A Markdown extension that drops the links to examples/, which only a clone has."""

import re
from xml.etree.ElementTree import Element

from markdown import Extension, Markdown
from markdown.treeprocessors import Treeprocessor

_EXAMPLE = re.compile(r"(\.\./)+examples/")


class _Unlink(Treeprocessor):
    def run(self, root: Element) -> None:
        for link in root.iter("a"):
            if _EXAMPLE.match(link.get("href", "")):
                link.tag, link.attrib = "span", {}


class _Links(Extension):
    def extendMarkdown(self, md: Markdown) -> None:
        md.treeprocessors.register(_Unlink(md), "unlink", 15)  # Links are parsed at 20.


makeExtension = _Links
