"""Version 1 splits text at anything but a letter or digit, and Chinese and kana at every one."""

from daimon.processors.retrieval.memory.words import PLAIN_WORD, STOP_WORDS, stem


def stems(text: str) -> list[str]:
    return [stem(word) for word in PLAIN_WORD.findall(text.casefold()) if word not in STOP_WORDS]
