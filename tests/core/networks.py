from fairhead.modalities.registry import find_family


def build_backbone(architecture):
    """With random weights."""
    return find_family(architecture.name, "images")[1].load()(architecture).eval()
