"""Which distribution is here: the whole `fairhead`, or only `fairhead-client`."""

from importlib.util import find_spec


def is_full_install() -> bool:
    return find_spec("fairhead.library") is not None


def needs_full_install(what: str) -> str:
    return (
        f"{what} needs the whole of Fairhead, and only fairhead-client is installed. "
        "Install fairhead too, from its wheel or its git URL."
    )
