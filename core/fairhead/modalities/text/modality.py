"""Text: one column of a table, or two as a pair, read by the model's own tokenizer."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fairhead.backbones.architecture import Architecture
from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.transformers.families import EXAMPLE, TEXT_TRANSFORMERS
from fairhead.backbones.transformers.tokenization import Tokenization, Tokens
from fairhead.common.arrays import Ints, Mask
from fairhead.common.cache import digest, writing
from fairhead.common.errors import InputError, Notice
from fairhead.common.limits import Limits
from fairhead.common.onnx_graph import BATCH, Graph
from fairhead.data.options import CellFormat
from fairhead.data.rows import Rows
from fairhead.modalities.base import Feature, JobRows, Modality, Preprocessor, Scan, Truncation
from fairhead.modalities.request_rows import RequestReader
from fairhead.modalities.text.texts import given_texts, hash_texts, request_texts, stored_texts
from fairhead.spec import JobSpec, Spec
from fairhead.training.inputs import Inputs

_FIELD = "backbone.text_column"
_BATCH_TOKENS, _BATCH_ROWS = 2**16, (16, 4096)
"""A backbone sorts each batch by length, which pays only if many texts have each length."""


@dataclass
class TextPreprocessor(Preprocessor):
    architecture: Architecture
    tokenization: Tokenization

    @property
    def features(self) -> Sequence[Feature]:
        return [Feature(name, "text") for name in self.tokenization.columns]

    @property
    def settings(self) -> dict[str, Any]:
        first, *second = columns = list(self.tokenization.columns)
        max_length = self.tokenization.max_length
        return {"text_column": columns if second else first, "max_length": max_length}

    def with_settings(self, settings: BackboneSpec) -> Self:
        own = self.tokenization
        if (length := settings.max_length or own.max_length) > own.most_tokens:
            message = f"This model reads at most {own.most_tokens:,} tokens."
            raise InputError("backbone_mismatch", message, field="backbone.max_length")
        columns = settings.text_columns or own.columns
        return replace(self, tokenization=replace(own, columns=columns, max_length=length))

    def to_json(self) -> dict[str, Any]:
        return self.tokenization.to_json()

    def check(self, rows: Rows, field: str) -> None:
        for name in self.tokenization.columns:
            rows.require(name, field)

    def inputs(self, job: JobRows) -> Inputs:
        tokens = self._tokens(job)
        batch_rows = int(np.clip(_BATCH_TOKENS // tokens.lengths.mean(), *_BATCH_ROWS))
        return Inputs(tokens.batch, len(job.rows), self._identity(job), batch_rows, is_ragged=True)

    def _identity(self, job: JobRows) -> str:
        """By the texts alone, so that other labels or groups for them find the same features."""
        own = self.tokenization
        return digest(hash_texts(job.rows, own.columns, exact=True), replace(own, columns=()))

    def _tokens(self, job: JobRows) -> Tokens:
        """Kept in a file that is mapped, and so takes no memory of its own."""
        identity = self._identity(job)
        values, sizes = (job.cache.path(name, identity) for name in ("tokens.bin", "lengths.npy"))
        if not (values.exists() and sizes.exists()):
            found = []
            with writing(values) as draft, draft.open("wb") as file:
                for columns in stored_texts(job.rows, self.tokenization.columns):
                    tokens = self.tokenization.encode(columns)
                    file.write(tokens.values.tobytes())
                    found.append([tokens.lengths, tokens.truncated])
            with writing(sizes) as draft:
                np.save(draft, np.concatenate(found, axis=1))
        lengths, truncated = np.load(sizes)
        return Tokens(np.memmap(values, np.int32, "r").reshape(-1, 2), lengths, truncated > 0)

    def fingerprints(self, rows: Rows) -> Ints:
        return hash_texts(rows, self.tokenization.columns)

    def truncation(self, job: JobRows) -> Truncation:
        return Truncation(self.tokenization.max_length, self._tokens(job).truncated)

    def warnings(self, job: JobRows, *, is_drawn: bool) -> list[Notice]:
        return self.truncation(job).warnings()

    def batches(self, data: Any, warnings: list[Notice]) -> Iterator[Any]:
        truncated: list[Mask] = [np.empty(0, dtype=bool)]
        for columns in given_texts(data, self.tokenization.columns):
            tokens = self.tokenization.encode(columns)
            truncated.append(tokens.truncated)
            yield tokens.batch(np.arange(len(tokens.lengths)))
        warnings += Truncation(self.tokenization.max_length, np.concatenate(truncated)).warnings()

    def add_batch_input(self, graph: Graph) -> str:
        return graph.input("tokens", np.int32, [BATCH, 3, "length"])

    def request_reader(self) -> RequestReader:
        return _TextRequests(self.tokenization)

    def add_to_graph(self, graph: Graph) -> str:
        def tokens(name: str) -> str:
            return graph.cast(graph.input(name, np.int64, [BATCH, "tokens"]), np.int32)

        ids, mask = tokens("input_ids"), tokens("attention_mask")
        types = tokens("token_type_ids") if self.tokenization.takes_types else mask
        planes = (graph.node("Unsqueeze", each, [1]) for each in (ids, types, mask))
        return graph.node("Concat", *planes, axis=1)

    def describe(self, format: str) -> dict[str, Any]:
        if format != "onnx":
            return self.settings
        tokenizer = self.tokenization.build()
        tokenizer.enable_padding()
        rules = {"tokenizer": json.loads(tokenizer.to_str()), "prompt": self.tokenization.prompt}
        return self.settings | rules


@dataclass(frozen=True)
class _TextRequests(RequestReader):
    tokenization: Tokenization

    def batches(self, rows: Sequence[Any], limits: Limits, warnings: list[Notice]) -> Iterator[Any]:
        """One text at a time, so that none is padded and no score depends on the other rows."""
        own, truncated = self.tokenization, np.zeros(len(rows), dtype=bool)
        for index, texts in enumerate(zip(*request_texts(rows, own.columns), strict=True)):
            tokens = own.encode([[text] for text in texts])
            truncated[index] = tokens.truncated[0]
            yield tokens.batch(np.arange(1))
        warnings += Truncation(own.max_length, truncated).warnings()


@dataclass(frozen=True)
class Texts(Modality):
    name = "text"
    dataset_kind = "table"
    noun = "text"
    task = "text-classification"
    families = (TEXT_TRANSFORMERS,)
    default_backbone = EXAMPLE

    columns: Sequence[str] = ()

    def reading(self, columns: Sequence[str]) -> Self:
        return replace(self, columns=columns)

    def check(self, spec: JobSpec) -> None:
        if spec.sensitive_as_input:
            message, hint = "A text model sees only the text.", "Leave `sensitive_as_input` out."
            raise InputError("text_has_no_columns", message, field="sensitive_as_input", hint=hint)
        if not self.columns:
            message = "The dataset is a table, and the job does not say which column is the text."
            hint = "Set `backbone.text_column`. An image model needs an archive of images."
            raise InputError("text_column_required", message, field=_FIELD, hint=hint)
        if taken := sorted(spec.reserved_columns.intersection(self.columns)):
            message = f"Column {taken[0]!r} is the text, but this job keeps it from the model."
            hint = "Use a different column for each role."
            raise InputError("conflicting_roles", message, field=_FIELD, hint=hint)

    def unusable_rows(self, spec: Spec, rows: Rows, scan: Scan | None) -> tuple[Mask, list[Notice]]:
        """Every row is of use, an empty text too. A few rows to score may all look like numbers."""
        for name in self.columns:
            rows.require(name, _FIELD)
            if isinstance(spec, JobSpec) and (kind := rows.columns[name].type) != "text":
                message = f"Column {name!r} holds {kind}s, and no text."
                raise InputError("not_text", message, field=_FIELD, hint="Name another column.")
        return super().unusable_rows(spec, rows, scan)

    def identical_rows(self, rows: Rows) -> Ints:
        return np.unique(hash_texts(rows, self.columns), return_inverse=True)[1]

    def choose_features(
        self, spec: JobSpec, rows: Rows, seen: Mask
    ) -> tuple[Sequence[Feature], list[Notice]]:
        return [Feature(name, "text") for name in self.columns], []

    def fit(self, spec: JobSpec, features: Sequence[Feature], job: JobRows) -> Preprocessor:
        expected = TEXT_TRANSFORMERS.load().expected_inputs(spec.backbone, job.rows.limits)
        return self.restore(*expected, {}).with_settings(spec.backbone)

    def restore(
        self,
        architecture: Architecture,
        encoder: dict[str, Any] | None,
        formats: Mapping[str, CellFormat],
    ) -> Preprocessor:
        return TextPreprocessor(architecture, Tokenization.from_json(encoder or {}))

    def check_stored(
        self, architecture: Architecture, encoder: dict[str, Any] | None, limits: Limits
    ) -> Iterator[tuple[str, bool]]:
        yield "backbone", architecture.image_size is None and architecture.grey_range is None
        own = Tokenization.from_json(encoder or {})
        BackboneSpec(text_column=list(own.columns), max_length=own.max_length)
        yield "encoder", own.max_length <= own.most_tokens and _can_encode(own)


def _can_encode(tokenization: Tokenization) -> bool:
    try:
        return bool(tokenization.encode([["", "A text"]]).values.min() >= 0)
    except Exception:  # The tokenizers library raises no narrower class.
        return False
