"""A prompt -> the numbers that a generator takes: one class, or a row of words padded with zeros."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from .errors import InputError, choices, look_up

Label = int | list[int]
FILLERS = ("a", "an", "and", "the")  # skipped, so that "red cube" and "a red cube" are one prompt
T5_TOKENS = 120  # as in LlamaGen


def split_words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
    return [word for word in words if word not in FILLERS]


def stem(name: str) -> str:
    words = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return words[:-3] + "y" if words.endswith("ies") else words.removesuffix("s")


def match_name(given: object, names: Sequence[str], what: str) -> str:
    """The one of `names` that `given` means. Case, spacing and plural endings do not matter."""
    if isinstance(given, str) and given not in names:
        close = [name for name in names if stem(name) == stem(given)]
        given = close[0] if len(close) == 1 else given
    return look_up({name: name for name in names}, given, what)


@dataclass(frozen=True)
class Prompts:
    """`text` is "" for classes, "words" for a learned vocabulary, or the name of a T5 model."""

    text: str
    classes: Sequence[str]
    words: Sequence[str] = ()
    longest: int = 0  # the most words in a training caption

    def label(self, prompt: str | None) -> Label:
        if not isinstance(prompt, str | None):
            raise InputError(f"A prompt is a string, not a {type(prompt).__name__}.")
        prompt = (prompt or "").strip()
        if not self.text:
            return self.class_number(prompt)
        return self.word_numbers(prompt) if self.text == "words" else self.t5_numbers(prompt)

    def class_number(self, prompt: str) -> int:
        """The number after the last class is "no prompt"."""
        if not prompt:
            return len(self.classes)
        return self.classes.index(match_name(prompt, self.classes, "class"))

    def sayable(self, caption: str) -> str:
        """A data set's caption, cut down to what the model can read. A user's prompt is refused instead."""
        if self.text != "words":
            return " ".join(caption.split()[: T5_TOKENS // 3])
        return " ".join([word for word in split_words(caption) if word in self.words][: self.longest])

    def word_numbers(self, prompt: str) -> list[int]:
        words = split_words(prompt)
        if unknown := [word for word in dict.fromkeys(words) if word not in self.words]:
            raise InputError(
                f"This model does not know {', '.join(map(repr, unknown[:10]))}. "
                f"Its words are: {choices([*self.words, *FILLERS], unknown[0])}."
            )
        limit = f"{self.longest} words, not counting {', '.join(map(repr, FILLERS))}"
        return padded([self.words.index(word) + 1 for word in words], self.longest, limit)

    def t5_numbers(self, prompt: str) -> list[int]:
        from .pretrained import t5_tokenizer  # data sets import this file, and need no torch

        numbers = t5_tokenizer(self.text)(prompt.lower(), verbose=False).input_ids if prompt else []
        return padded(numbers, T5_TOKENS, f"{T5_TOKENS} T5 tokens")


def padded(numbers: list[int], length: int, limit: str) -> list[int]:
    if len(numbers) > length:
        raise InputError(f"This model reads at most {limit}, and the prompt has {len(numbers)}. Shorten it.")
    return numbers + [0] * (length - len(numbers))
