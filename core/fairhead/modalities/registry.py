"""The modalities, and which of them takes a dataset or a backbone's name."""

from fairhead.backbones.family import Family
from fairhead.common.errors import InputError, suggest
from fairhead.data.profile import DatasetKind
from fairhead.modalities.base import Modality
from fairhead.modalities.image.modality import Images
from fairhead.modalities.table.modality import Tables
from fairhead.modalities.text.modality import Texts

MODALITIES: dict[str, Modality] = {
    Tables.name: Tables(),
    Images.name: Images(),
    Texts.name: Texts(),
}


def default_modality(kind: DatasetKind) -> Modality:
    return next(each for each in MODALITIES.values() if each.dataset_kind == kind)


def find_family(name: str, kind: DatasetKind) -> tuple[Modality, Family]:
    """The family whose name fits most closely. Of two, the one that takes this kind of dataset."""
    found = [(m, f) for m in MODALITIES.values() for f in m.families if f.covers(name)]
    return max(found, key=lambda each: (len(each[1].name), each[0].dataset_kind == kind))


def check_name(name: str, family: Family, field: str) -> None:
    if name not in (members := family.members(name)):
        named = [f.name for m in MODALITIES.values() for f in m.families if f.is_one_model]
        hint = suggest(name, members if family.name else [*named, *members], most=5)
        raise InputError(
            "unknown_backbone", f"No backbone is named {name!r}.", field=field, hint=hint
        )
