"""Makes daimon/briefing/pieces.txt: python -m tests.briefing.pieces. It needs `tiktoken`."""

import json
import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from string import ascii_letters, ascii_lowercase
from textwrap import fill

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from daimon.briefing.tokens import SPACE
from tests.paths import ROOT

HUB_MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
TIKTOKEN_ENCODINGS = ("cl100k_base", "o200k_base")


def hub_counter(model: str) -> Callable[[str], int]:
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False).ids)


def main() -> None:
    import tiktoken

    counters = [hub_counter(model) for model in HUB_MODELS]
    for encoding in map(tiktoken.get_encoding, TIKTOKEN_ENCODINGS):
        counters.append(lambda text, encoding=encoding: len(encoding.encode(text)))
    gpt2 = json.loads(Path(hf_hub_download(HUB_MODELS[0], "tokenizer.json")).read_bytes())
    vocabulary = (token.replace("Ġ", " ") for token in gpt2["model"]["vocab"])
    words = {token for token in vocabulary if re.fullmatch(" [A-Za-z]+", token)}
    # No capital comes second, since o200k splits a word before one.
    pairs = set(map("".join, product(ascii_letters, ascii_lowercase)))
    kept = [piece for piece in sorted(words | pairs) if all(c(piece) == 1 for c in counters)]
    listed = " ".join(piece.replace(" ", SPACE) for piece in kept)
    (ROOT / "daimon/briefing/pieces.txt").write_text(fill(listed, 100) + "\n")


if __name__ == "__main__":
    main()
