"""Griffe extensions for the API reference."""

import re

from griffe import Class, Extension, Object


class DropBareAttributes(Extension):
    """An attribute with neither a type nor a docstring would be only a heading."""

    def on_class_members(self, *, cls: Class, **_: object) -> None:
        for name, member in list(cls.members.items()):
            if member.is_attribute and not (member.annotation or member.docstring):
                cls.del_member(name)


class ExamplesAsCode(Extension):
    """Griffe reads doctests only under `Examples:`. Under `Example:`, `>>>` would be a quote."""

    def on_instance(self, *, obj: Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)
