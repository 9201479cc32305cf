"""Finds a model's files, and downloads them on a thread so that no recall has to wait for the hub.

With no route to the hub, its client retries for minutes. So a caller waits for `GRACE_S` at most,
unless the hub has answered by then and the caller can afford to wait for the transfer.
"""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from daimon.schemas.errors import Unavailable
from daimon.state.embeddings.pooling import POOLING_FILE

log = logging.getLogger(__name__)

#: A replay needs the same vectors, so the default model must not follow its publisher's changes.
PINNED_REVISIONS = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}
WEIGHTS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"

#: This counts from the start of the download, so it is spent once and not by every recall.
GRACE_S = 4.0
_FIRST_RETRY_S = 2.0
_LONGEST_RETRY_S = 300.0


def local_copy(name: str) -> Path | None:
    """Return the model's folder, or None if it must be downloaded. This uses no network."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if name.startswith((".", "~")) or folder.is_absolute():
        raise FileNotFoundError("no such folder")

    from huggingface_hub import try_to_load_from_cache

    # The tokenizer is fetched last, so its presence means that the rest arrived.
    tokenizer = try_to_load_from_cache(name, TOKENIZER, revision=PINNED_REVISIONS.get(name))
    if isinstance(tokenizer, str):
        folder = Path(tokenizer).parent
        if any((folder / weights).exists() for weights in WEIGHTS):
            return folder
    return None


def fetch(name: str, on_answer: Callable[[], None] = lambda: None) -> Path:
    """Download the model into the hub's cache, however long that takes, and return its folder.

    `on_answer` is called once the hub has answered, before the large file is asked for.
    """
    _fetch_file(name, POOLING_FILE)
    on_answer()
    has_weights = any(_fetch_file(name, weights) for weights in WEIGHTS)
    if has_weights and (tokenizer := _fetch_file(name, TOKENIZER)):
        return tokenizer.parent
    raise FileNotFoundError(f"expected {TOKENIZER} and {' or '.join(WEIGHTS)}")


def _fetch_file(name: str, file: str) -> Path | None:
    """Return None if the model has no such file."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    try:
        return Path(hf_hub_download(name, file, revision=PINNED_REVISIONS.get(name)))
    except EntryNotFoundError as error:
        # A mirror's plain 404 arrives wrapped as if the network were down.
        for cause in (error, error.__cause__):
            if isinstance(cause, HfHubHTTPError) and cause.response.status_code == 404:
                return None
        raise


def unavailable(name: str, cause: Exception | str) -> str:
    reason = str(cause).strip().partition("\n")[0]
    return f"model {name!r} is unavailable ({reason:.200})"


class Download:
    """One model's download, retried with backoff until it succeeds. Thread-safe.

    It belongs to the process that started it. That process finishes a transfer before it exits,
    or a command that runs for a second would never get the model.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._pid = os.getpid()
        self._grace_ends_s = time.monotonic() + GRACE_S
        self._changed = threading.Condition()
        self._folder: Path | None = None
        self._failure: str | None = None
        self._is_transferring = False

    def start(self) -> None:
        threading.Thread(target=self._run, name="daimon-model-download", daemon=True).start()
        atexit.register(self._finish_transfer)

    def folder(self, *, wait: bool) -> Path:
        """Raises `Unavailable` until the files are there. `wait` waits out a transfer."""
        with self._changed:
            grace_s = self._grace_ends_s - time.monotonic()
            self._changed.wait_for(lambda: self._folder or self._failure, grace_s)
            if wait:
                self._changed.wait_for(lambda: not self._is_transferring)
            if self._folder:
                return self._folder
            if self._is_transferring:
                raise Unavailable(f"model {self._name!r} is still downloading")
            reason = self._failure or unavailable(self._name, "the hub has not answered")
            raise Unavailable(f"{reason}; the download is retried in the background")

    def _run(self) -> None:
        delay_s = _FIRST_RETRY_S
        while True:
            try:
                self._end_attempt(fetch(self._name, self._begin_transfer), None)
                return
            except Exception as error:  # The client's errors have no common base.
                failure = unavailable(self._name, error)
                if self._failure is None:
                    log.warning("%s; recall uses BM25 alone until it arrives", failure)
                self._end_attempt(None, failure)
            time.sleep(delay_s)
            delay_s = min(2 * delay_s, _LONGEST_RETRY_S)

    def _end_attempt(self, folder: Path | None, failure: str | None) -> None:
        with self._changed:
            self._folder, self._failure, self._is_transferring = folder, failure, False
            self._changed.notify_all()

    def _begin_transfer(self) -> None:
        with self._changed:
            self._is_transferring = True

    def _finish_transfer(self) -> None:
        # A forked child inherits this hook, but not the thread that it would wait for.
        if os.getpid() == self._pid and self._is_transferring:
            log.warning("finishing the download of model %r; interrupt to skip it", self._name)
            with self._changed, suppress(KeyboardInterrupt):
                self._changed.wait_for(lambda: not self._is_transferring)
