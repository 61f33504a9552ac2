"""Turns texts into token ids, from whichever tokeniser files an encoder ships."""

import importlib.metadata
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pesto_jax.encoders.extra import missing, require
from pesto_jax.encoders.phobert import load_phobert
from pesto_jax.errors import PestoError

Tokenise = Callable[[list[str], int], list[list[int]]]  # texts and max_tokens to ids, special tokens included
SETTINGS = "tokenizer_config.json"


def _truncating(tokeniser: Any) -> Tokenise:
    tokeniser.no_padding()

    def tokenise(texts: list[str], max_tokens: int) -> list[list[int]]:
        tokeniser.enable_truncation(max_tokens)
        return [encoding.ids for encoding in tokeniser.encode_batch(texts)]

    return tokenise


def _load_serialised(path: Path) -> Tokenise:
    return _truncating(require("tokenizers").Tokenizer.from_file(str(path)))


def _load_word_pieces(vocabulary: Path) -> Tokenise:
    """Where no setting says, a vocabulary with capitals is cased. Lower-casing would strip Vietnamese of its tones."""
    settings = _read_settings(vocabulary.parent)
    words = vocabulary.read_text("utf-8").split()
    if "[CLS]" not in words:
        raise PestoError("it has no [CLS], so it is not BERT's, and PhoBERT's needs bpe.codes beside it")
    cased = any(word.isalpha() and word.isascii() and not word.islower() for word in words)
    return _truncating(
        require("tokenizers").BertWordPieceTokenizer(
            str(vocabulary),
            lowercase=settings.get("do_lower_case", not cased),
            strip_accents=settings.get("strip_accents"),
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        )
    )


def _load_byte_pairs(vocabulary: Path, merges: Path) -> Tokenise:
    tokenizers = require("tokenizers")
    prefix_space = _read_settings(vocabulary.parent).get("add_prefix_space", False)
    tokeniser = tokenizers.ByteLevelBPETokenizer(str(vocabulary), str(merges), add_prefix_space=prefix_space)
    tokeniser.add_special_tokens(["<s>", "</s>", "<pad>", "<unk>"])
    end, start = ((token, tokeniser.token_to_id(token)) for token in ("</s>", "<s>"))
    tokeniser.post_processor = tokenizers.processors.RobertaProcessing(end, start)
    return _truncating(tokeniser)


def _read_settings(folder: Path) -> dict[str, Any]:
    return json.loads((folder / SETTINGS).read_bytes()) if (folder / SETTINGS).exists() else {}


@dataclass(frozen=True)
class Layout:
    """A way of shipping a tokeniser."""

    names: tuple[str, ...]
    loader: Callable[..., Tokenise]  # takes the files in the order of their names
    segmenter: str = ""  # a package whose own model decides the tokens

    def files(self, folder: Path) -> list[Path]:
        return [folder / name for name in (*self.names, SETTINGS) if (folder / name).exists()]

    def segmenter_version(self) -> str:
        if not self.segmenter:
            return ""
        try:
            return importlib.metadata.version(self.segmenter)  # importing it would take seconds
        except importlib.metadata.PackageNotFoundError as error:
            raise missing(self.segmenter) from error

    def load(self, folder: Path) -> Tokenise:
        require("tokenizers")
        try:
            return self.loader(*(folder / name for name in self.names))
        except Exception as error:  # the tokenizers package raises bare Exceptions
            raise PestoError(f"{' or '.join(self.names)} cannot be read: {error}. Download it again.") from error


# The first that fits is used. PhoBERT comes first because a tokenizer.json beside it would not segment words.
LAYOUTS = (
    Layout(("vocab.txt", "bpe.codes"), load_phobert, segmenter="underthesea"),
    Layout(("tokenizer.json",), _load_serialised),
    Layout(("vocab.json", "merges.txt"), _load_byte_pairs),
    Layout(("vocab.txt",), _load_word_pieces),
)
FILES = sorted({SETTINGS, *(name for layout in LAYOUTS for name in layout.names)})


def find_layout(folder: Path) -> Layout:
    for layout in LAYOUTS:
        if all((folder / name).is_file() for name in layout.names):
            return layout
    choices = "; ".join(" with ".join(layout.names) for layout in LAYOUTS)
    raise PestoError(f"it has no tokeniser that can be read. Add one of: {choices}.")
