"""Sentence embeddings from an ONNX model. Nothing heavy is imported until a text needs one."""

import hashlib
import logging
import time
from collections.abc import Sequence
from pathlib import Path

from daimon.schemas.errors import Unavailable
from daimon.schemas.memory import Embedder
from daimon.state.embeddings.cache import VectorCache
from daimon.state.embeddings.pooling import POOLING_FILE, Mode, pool, read_modes

log = logging.getLogger(__name__)

#: The length that MiniLM's authors set. BM25 still sees the rest of a longer text.
MAX_TOKENS = 256
#: A failed download can take a minute to fail, so it is not tried on every recall.
RETRY_AFTER_S = 900
#: A replay needs the same vectors, so the default model must not follow its publisher's changes.
PINNED_REVISIONS = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_SAVE_EVERY = 256


def open_embedder(model: str, cache_dir: Path | str | None) -> Embedder:
    """An embedder for a Hugging Face name, a folder, or `none`. Reads nothing until first use."""
    cache = None if cache_dir is None else VectorCache(Path(cache_dir) / "vectors.sqlite")
    return _CachingEmbedder(model, cache)


class _CachingEmbedder:
    def __init__(self, name: str, cache: VectorCache | None) -> None:
        self._name = name
        self._cache = cache
        self._model: _Model | None = None
        self._failure = ""
        self._retry_at_s = float("-inf")

    def embed(self, texts: Sequence[str], *, keep: bool = True) -> list[bytes]:
        model = self._load()
        cache = self._cache if keep else None
        vectors = cache.get(model.fingerprint, texts) if cache else {}
        missing = [text for text in dict.fromkeys(texts) if text not in vectors]
        for start in range(0, len(missing), _SAVE_EVERY):
            fresh = {text: model.embed(text) for text in missing[start : start + _SAVE_EVERY]}
            if cache:
                cache.put(model.fingerprint, fresh)
            vectors |= fresh
        return [vectors[text] for text in texts]

    def discard(self, texts: Sequence[str]) -> None:
        if self._cache:
            self._cache.discard(texts)

    def _load(self) -> "_Model":
        if self._name == "none":
            raise Unavailable('`memory.model` is "none"')
        if self._model is None and time.monotonic() >= self._retry_at_s:
            try:
                self._model = _Model(_locate(self._name))
            except Exception as error:  # onnxruntime and tokenizers raise bare `Exception`s.
                reason = str(error).strip().partition("\n")[0]
                self._failure = f"model {self._name!r} is unavailable ({reason:.200})"
                self._retry_at_s = time.monotonic() + RETRY_AFTER_S
                log.warning("%s; recall uses BM25 alone", self._failure)
        if self._model is None:
            raise Unavailable(self._failure)
        return self._model


def _locate(name: str) -> Path:
    """The folder that holds the model, downloaded only if no copy is at hand."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if name.startswith((".", "~")) or folder.is_absolute():
        raise FileNotFoundError("no such folder")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    revision = PINNED_REVISIONS.get(name)
    # The tokenizer is fetched last, so its presence means that the rest arrived.
    tokenizer = try_to_load_from_cache(name, _TOKENIZER, revision=revision)
    if isinstance(tokenizer, str):
        folder = Path(tokenizer).parent
        if any((folder / weights).exists() for weights in _WEIGHTS):
            return folder

    def fetch(file: str) -> bool:
        try:
            hf_hub_download(name, file, revision=revision)
        except EntryNotFoundError as error:
            # A mirror's plain 404 arrives wrapped as if the network were down.
            for cause in (error, error.__cause__):
                if isinstance(cause, HfHubHTTPError) and cause.response.status_code == 404:
                    return False
            raise
        return True

    if any(fetch(weights) for weights in _WEIGHTS):
        fetch(POOLING_FILE)
    return Path(hf_hub_download(name, _TOKENIZER, revision=revision)).parent


def _pooling_key(modes: list[Mode]) -> bytes:
    # Existing caches hold their vectors under these two keys, and would otherwise be made again.
    short_keys = {"mean": b"\x00", "cls": b"\x01"}
    names = ",".join(modes)
    return short_keys.get(names, names.encode())


class _Model:
    def __init__(self, folder: Path) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        weights = next((folder / file for file in _WEIGHTS if (folder / file).exists()), None)
        if weights is None or not (folder / _TOKENIZER).exists():
            raise FileNotFoundError(f"expected {_TOKENIZER} and {' or '.join(_WEIGHTS)}")

        tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._pooling = read_modes(folder)

        # One thread and one text at a time: both change the order of additions, and so the bits.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self.embed("probe")  # A model that loads but cannot embed is unavailable too.

        # By content, so that a model replaced under the same name is embedded afresh.
        digest = hashlib.sha256(_pooling_key(self._pooling))
        for path in (weights, folder / _TOKENIZER):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.fingerprint = digest.hexdigest()[:16]

    def embed(self, text: str) -> bytes:
        import numpy as np

        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        vector = self._session.run(None, {name: inputs[name] for name in self._inputs})[0][0]
        if vector.ndim == 2:
            vector = pool(vector, self._pooling)
        return bytes(np.rint(vector * (127 / np.abs(vector).max())).astype(np.int8))
