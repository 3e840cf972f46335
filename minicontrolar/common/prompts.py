"""A prompt -> the numbers that a generator takes: one class, or a row of words padded with zeros."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from .errors import InputError, choices, look_up

Label = int | list[int]
FILLERS = ("a", "an", "and", "the")  # skipped, so that "red cube" and "a red cube" are one prompt
ASIDES = frozenset(  # a model that has not learned one of these passes over it
    "photo photograph photography picture image shot drawing painting closeup close up macro "  # noqa: SIM905
    "view of in with is at for this that my me some one single few many several please draw show make "
    "generate beautiful pretty lovely nice cute fresh bright vivid very big large small little tall "
    "colourful colorful realistic detailed high quality sharp coloured colored flower bloom blooming "
    "blossom petal bouquet bunch garden field meadow".split()
)
COLOUR_WORDS = ("red", "orange", "yellow", "pink", "purple", "white")
INVISIBLE = dict.fromkeys([0xAD, 0x200C, 0x200D, 0xFE0F])  # soft hyphen, joiners, emoji style
T5_TOKENS = 120  # as in LlamaGen


def split_words(text: str) -> list[str]:
    """A word is letters, digits and marks. Many scripts write their vowels as marks."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(INVISIBLE)
    spaced = "".join(c if unicodedata.category(c)[0] in "LNM" else " " for c in text)
    words = spaced.split()
    return [word for word in words if word not in FILLERS]


def stem(name: str) -> str:
    words = " ".join(unicodedata.normalize("NFC", name).casefold().split())
    return words[:-3] + "y" if words.endswith("ies") else words.removesuffix("s")


def match_name(wanted: object, names: Sequence[str], what: str) -> str:
    """The one of `names` that `wanted` means. Case, spacing and plural endings do not matter."""
    if isinstance(wanted, str) and wanted not in names:
        close = [name for name in names if stem(name) == stem(wanted)]
        wanted = close[0] if len(close) == 1 else wanted
    return look_up({name: name for name in names}, wanted, what)


def meaningful_words(prompt: str, known: Sequence[str]) -> list[str]:
    """Its words, spelled as in `known` where only a plural ending differs, and without unknown ASIDES."""
    spellings = {stem(word): word for word in known} | ({"gray": "grey"} if "grey" in known else {})
    words = [word if word in known else spellings.get(stem(word), word) for word in split_words(prompt)]
    for word in {*words} - {*known}:  # a model of format 3 or earlier has learned the pieces between marks
        if (pieces := re.findall(r"\w+", word)) and {*pieces} <= {*known}:
            words = [piece for other in words for piece in (pieces if other == word else [other])]
    return [word for word in words if word in known or not {word, stem(word)} & ASIDES]


@dataclass(frozen=True)
class Prompts:
    """`text` is "" for classes, "words" for a learned vocabulary, or the name of a T5 model."""

    text: str
    classes: Sequence[str]
    words: Sequence[str] = ()
    longest: int = 0  # the most words in a training caption
    colours: Sequence[str] = ()  # which a prompt may add to its class
    paints: Sequence[str] = ()  # or these, which the generator need not know: see variants/painter.py

    def label(self, prompt: str | None) -> Label:
        if not isinstance(prompt, str | None):
            raise InputError(f"A prompt is a string, not a {type(prompt).__name__}.")
        prompt = (prompt or "").strip()
        if not self.text:
            return self.coloured(*self.class_and_colour(prompt))
        return self.word_numbers(prompt) if self.text == "words" else self.t5_numbers(prompt)

    def class_and_colour(self, prompt: str) -> tuple[int, str]:
        """The number after the last class is "no class", and "" is no colour."""
        if spellings := [name for name in self.classes if stem(name) == stem(prompt)]:
            return self.classes.index(match_name(prompt, spellings, "class")), ""
        names = [split_words(name) for name in self.classes]
        known = [*dict.fromkeys([*self.colours, *self.paints])]
        words = meaningful_words(prompt, [*known, *(word for name in names for word in name)])
        colours = [word for word in words if word in known and words not in names]
        subject = [word for word in words if word not in colours]
        if len(colours) > 1 or (subject and names.count(subject) != 1):
            extra = f" It can add one colour: {', '.join(known)}." if known else ""
            raise InputError(
                f"Unknown class {prompt!r}. Choose from: {choices(self.classes, prompt)}.{extra}"
            )
        return names.index(subject) if subject else len(self.classes), "".join(colours)

    def coloured(self, number: int, colour: str = "") -> int:
        """Each learned colour has as many numbers again as the classes and "no class"."""
        turn = 1 + self.colours.index(colour) if colour in self.colours else 0
        return number + (len(self.classes) + 1) * turn

    def subject(self, prompt: str | None) -> tuple[str, str]:
        """The class and the colour that a prompt names, with "" for none. For models that take colours."""
        if self.text or not (self.colours or self.paints):
            return "", ""
        number, colour = self.class_and_colour(prompt or "")
        return [*self.classes, ""][number], colour

    def sayable(self, caption: str) -> str:
        """A data set's caption, cut down to what the model can read. A user's prompt is refused instead."""
        if self.text != "words":
            return " ".join(caption.split()[: T5_TOKENS // 3])
        return " ".join([word for word in split_words(caption) if word in self.words][: self.longest])

    def word_numbers(self, prompt: str) -> list[int]:
        words = meaningful_words(prompt, self.words)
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
