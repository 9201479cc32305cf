"""How a model's vectors for a text's tokens become one vector, as sentence-transformers has it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, assert_never

import msgspec

if TYPE_CHECKING:
    from numpy.typing import NDArray

POOLING_FILE = "1_Pooling/config.json"

Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

#: Older files have one flag for each mode. Several modes are joined in this order.
_MODE_OF_FLAG: dict[str, Mode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


def read_modes(folder: Path) -> list[Mode]:
    """Return the pooling modes of the model in `folder`, or the mean if it names none.

    Raises `ValueError` for an unknown mode, since a guess would give wrong vectors.
    """
    path = folder / POOLING_FILE
    if not path.exists():
        return ["mean"]
    try:
        config = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except msgspec.DecodeError as error:
        raise ValueError(f"{POOLING_FILE} is not a JSON object: {error}") from None

    if "pooling_mode" in config:
        named = config["pooling_mode"]
        modes = named if isinstance(named, list) and named else [named]
    else:
        flags = [
            key for key, is_set in config.items() if key.startswith("pooling_mode_") and is_set
        ]
        modes = [mode for flag, mode in _MODE_OF_FLAG.items() if flag in flags]
        modes += [flag for flag in flags if flag not in _MODE_OF_FLAG]

    for mode in modes:
        if mode not in _MODE_OF_FLAG.values():
            known = ", ".join(_MODE_OF_FLAG.values())
            raise ValueError(f"unknown pooling {mode!r} in {POOLING_FILE}; expected {known}")
    return modes or ["mean"]


def pool(tokens: "NDArray[Any]", modes: list[Mode]) -> "NDArray[Any]":
    """`tokens` has a row for each token, and no padding."""
    import numpy as np

    parts = []
    for mode in modes:
        match mode:
            case "cls":
                parts.append(tokens[0])
            case "max":
                parts.append(tokens.max(axis=0))
            case "mean":
                parts.append(tokens.mean(axis=0))
            case "mean_sqrt_len_tokens":
                parts.append(tokens.sum(axis=0) / np.sqrt(len(tokens)))
            case "weightedmean":
                parts.append(np.average(tokens, axis=0, weights=np.arange(1, len(tokens) + 1)))
            case "lasttoken":
                parts.append(tokens[-1])
            case _:
                assert_never(mode)
    return np.concatenate(parts)
