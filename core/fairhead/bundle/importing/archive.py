"""An uploaded zip of a `save_pretrained` folder. Loads without torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fairhead.backbones.transformers.folder import (
    CONFIG,
    FILE_PATTERNS,
    Folder,
    matching,
    model_root,
    unsupported,
    weight_files,
)
from fairhead.bundle.importing.description import TransformerDescription
from fairhead.common.errors import InputError
from fairhead.common.limits import Limits
from fairhead.common.population import LabelValue
from fairhead.data.classes import class_keys
from fairhead.data.readers.zips import Member, extract, list_files, normal_path, unpack
from fairhead.data.values import show_some

_MOST_SMALL_BYTES = 256 * 2**20
"""For the configuration and the tokenizer together, which are held in memory."""
_MOST_UNPACKED = 10
"""Weights hardly compress, so they take at most this many times the size of the zip."""


@dataclass(frozen=True)
class ModelArchive:
    """Other files, such as a Trainer's `training_args.bin`, are never opened."""

    path: Path
    folder: Folder
    weights: dict[str, Member]

    @classmethod
    def read(cls, path: Path, limits: Limits | None = None) -> Self:
        found = {normal_path(name): member for name, member in list_files(path, limits)}
        root = model_root([name for name in found if not name.startswith("__MACOSX/")])
        members = {n.removeprefix(root): m for n, m in found.items() if n.startswith(root)}
        if sum(members[name].size for name in matching(members, FILE_PATTERNS)) > _MOST_SMALL_BYTES:
            raise unsupported("The model's configuration and tokenizer take over 256 MB.")
        folder = Folder.read(members, lambda name: b"".join(unpack(path, members[name], name)))
        archive = cls(path, folder, {name: members[name] for name in weight_files(members)})
        if archive.size > _MOST_SMALL_BYTES + _MOST_UNPACKED * path.stat().st_size:
            raise unsupported("The weights unpack to far more than trained weights would.")
        if not (archive.reads_text or folder.ends_in("ImageClassification")):
            saved_as = folder.json(CONFIG).get("architectures")
            raise unsupported(
                f"The model is no classifier: it was saved as {saved_as}.",
                "Save it from AutoModelForSequenceClassification or "
                "AutoModelForImageClassification.",
            )
        return archive

    @property
    def size(self) -> int:
        return sum(member.size for member in self.weights.values())

    @property
    def reads_text(self) -> bool:
        return self.folder.ends_in("SequenceClassification")

    def extract_weights(self, target: Path) -> Iterator[Path]:
        for place, (name, member) in enumerate(self.weights.items()):
            yield extract(self.path, member, name, target / str(place))

    def completed(self, description: TransformerDescription) -> TransformerDescription:
        """With the classes of `id2label`, unless it lists its own."""
        config = self.folder.json(CONFIG)
        names = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
        if not isinstance(names, dict) or names.keys() != set(map(str, range(len(names)))):
            raise unsupported("The model's `id2label` does not number its classes from 0.")
        kind = config.get("problem_type")
        if kind == "regression" or (kind == "multi_label_classification" and len(names) > 1):
            message = f"The model's `problem_type` is {kind}, so it gives no one class for a row."
            raise unsupported(message, "Upload a model that chooses one class, or has one logit.")
        if description.text_column and not self.reads_text:
            message, hint = "The model takes images.", "Leave `text_column` out."
            raise InputError("model_mismatch", message, field="text_column", hint=hint)
        if len(description.classes) == 1:
            raise InputError("weights_mismatch", "List two classes or more.", field="classes")
        own = [names[str(index)] for index in range(len(names))]
        if description.classes:
            _require_same_order(description.classes, own)
            return description
        if len(names) == 1:
            message = "The model has a single logit, so `id2label` names only one class."
            hint = "Give both `classes`, and as `positive` the one that a high logit stands for."
            raise InputError("positive_required", message, field="classes", hint=hint)
        try:
            return description.model_validate(description.model_dump() | {"classes": own})
        except ValueError as error:
            raise unsupported(
                "The model's `id2label` holds no names.", "Give `classes`."
            ) from error


def _require_same_order(classes: Sequence[LabelValue], own: Sequence[object]) -> None:
    """The download keeps `id2label`, so it would name the classes otherwise than the report."""
    given = [key.casefold() for key in class_keys(classes)]
    named = [key.casefold() for key in class_keys(list(map(str, own)))]
    if len(given) == len(named) and any(
        a != b and a in named for a, b in zip(given, named, strict=True)
    ):
        raise InputError(
            "class_mismatch",
            f"The model's `id2label` lists its outputs as {show_some(own)}, and `classes` has "
            "another order.",
            field="classes",
            hint="Leave `classes` out or put it in that order. If `id2label` is wrong, correct it.",
        )
