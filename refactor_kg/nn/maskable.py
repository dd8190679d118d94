"""The base of every message-passing layer."""

from torch_geometric.nn import MessagePassing


class MaskableMessagePassing(MessagePassing):
    """Keeps explainers' edge masks working in subclasses.

    PyG gives a class a generated `propagate`, which ignores masks, and explains with the one that
    the class had before. A subclass of a layer already in use would have its parent's as both.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "propagate" not in vars(cls):
            cls.propagate = MessagePassing.propagate
