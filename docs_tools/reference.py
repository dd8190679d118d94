"""A Griffe extension that keeps the API reference to what says something."""

from griffe import Class, Extension


class DropBareAttributes(Extension):
    """An attribute with neither a type nor a docstring would be only a heading."""

    def on_class_members(self, *, cls: Class, **_: object) -> None:
        for name, member in list(cls.members.items()):
            if member.is_attribute and not (member.annotation or member.docstring):
                cls.del_member(name)
