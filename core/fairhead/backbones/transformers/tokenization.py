"""A model's tokenizer with its settings, as a manifest holds it. Loads without torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from tokenizers import Tokenizer

from fairhead.common.arrays import Ints, Mask

_CHARACTERS_A_TOKEN = 50
"""A text is first cut to this many characters for each token, so that a huge one costs no more."""


@dataclass(frozen=True)
class Tokens:
    """Some rows' tokens, end to end."""

    values: Ints
    """[token, 2]: its id, and its type, which tells the texts of a pair apart."""
    lengths: Ints
    truncated: Mask

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths

    def batch(self, rows: Ints) -> Ints:
        """[row, 3, token]: ids, types and the mask, with zeros on the right."""
        mask = np.arange(self.lengths[rows].max()) < self.lengths[rows, None]
        row, place = np.nonzero(mask)
        batch = np.zeros((len(rows), 3, mask.shape[1]), np.int32)
        batch[row, :2, place] = self.values[self._starts[rows][row] + place]
        batch[:, 2] = mask
        return batch


@dataclass(frozen=True)
class Tokenization:
    tokenizer: str
    """In the JSON of the `tokenizers` library."""
    max_length: int
    most_tokens: int
    """The largest `max_length` that the model can take."""
    cuts_left: bool
    takes_types: bool
    prompt: str
    blank_id: int
    """Stands for an empty text if the tokenizer gives it no token at all, as GPT-2's does."""
    columns: Sequence[str] = ("text",)

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "columns": list(self.columns)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        return cls(**fields)

    def build(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.enable_truncation(
            self.max_length, direction="left" if self.cuts_left else "right"
        )
        return tokenizer

    @cached_property
    def _built(self) -> Tokenizer:
        return self.build()

    def encode(self, columns: Sequence[Sequence[str]]) -> Tokens:
        """`columns` holds one list of texts, or two for pairs."""
        first, *second = columns
        texts = [self._shortened(self.prompt + text) for text in first]
        pairs = list(zip(texts, map(self._shortened, *second), strict=True)) if second else None
        encodings = self._built.encode_batch_fast(pairs or texts)
        ids = [each.ids or [self.blank_id] for each in encodings]
        types = [each.type_ids or [0] for each in encodings]
        return Tokens(
            np.column_stack([np.concatenate(ids), np.concatenate(types)]).astype(np.int32),
            np.array([len(each) for each in ids]),
            np.array([bool(each.overflowing) for each in encodings]),
        )

    def _shortened(self, text: str) -> str:
        """No less than the model reads. A run of spaces, or an endless word, makes few tokens."""
        most = _CHARACTERS_A_TOKEN * self.max_length
        while most < len(text):
            part = text[-most:] if self.cuts_left else text[:most]
            if self._built.encode_batch_fast([part])[0].overflowing:
                return part
            most *= 4
        return text
