"""Word numbers -> one prompt vector, which the generator then treats just as it treats a class.

The paper puts the words in front of the sequence. LlamaGen gives those slots zero keys, so attention can only
average them: there too, the picture sees its text as a summary.
"""

import torch
from torch import Tensor, nn

from ..common.pretrained import t5_encoder, t5_width
from ..common.prompts import T5_TOKENS


class TextEncoder(nn.Module):
    """Word vectors are learned (`name` is "words") or come from a frozen T5, which is not saved with us."""

    def __init__(self, name: str, vocabulary: int, width: int) -> None:
        super().__init__()
        self.name = name
        if name == "words":
            self.words: nn.Module = nn.Embedding(vocabulary + 1, width)
        else:
            self.words = nn.Sequential(nn.LayerNorm(t5_width(name)), nn.Linear(t5_width(name), width))
        self.places = nn.Parameter(0.5 + torch.randn(T5_TOKENS, width))
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, 2 * width))

    def read(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """(b, words), padded with 0 -> vectors (b, words, width), and a mask of the true words."""
        inputs = numbers = numbers[:, : max(1, int(numbers.count_nonzero(1).max()))]
        if self.name != "words":
            inputs = t5_encoder(self.name, numbers.device)(numbers, numbers > 0).last_hidden_state
        return self.words(inputs) * (numbers > 0)[..., None], numbers > 0

    def forward(self, numbers: Tensor) -> Tensor:
        """(b, words), padded with 0 -> the prompt (b, 2, width)."""
        words, _ = self.read(numbers)
        # A plain sum would not know which colour goes with which shape. A product with the place does.
        return self.mlp((words * self.places[: words.shape[1]]).sum(1) / 2).unflatten(1, (2, -1))


class WordFinder(nn.Module):
    """Cross-attention by which each control token finds the words that describe its cell. Not in the paper.

    From the summary alone, a small model learns which colours to use but not which object gets which.
    """

    def __init__(self, control_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(control_width, 32)
        self.key = nn.Conv1d(width + 8, 32, 3, padding=1)  # "red" also answers to the "cube" beside it
        self.value = nn.Linear(width, control_width, bias=False)

    def attention(self, control: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        """Control tokens (b or 1, n, _) and what `TextEncoder.read` gives -> weights (b, n, words)."""
        # How far along the caption each word is, to be matched with how far across the map a cell is.
        along = (mask.cumsum(1) - 0.5) / mask.sum(1, keepdim=True).clamp(min=1)
        waves = 3 * torch.cos(along[..., None] * torch.pi * torch.arange(8, device=mask.device))
        keys = self.key(torch.cat([words, waves * mask[..., None]], dim=2).mT)
        return (self.query(control) @ keys / 32**0.5).masked_fill(~mask[:, None], -1e4).softmax(-1)

    def forward(self, control: Tensor, words: Tensor, mask: Tensor) -> Tensor:
        """An addition to each control token. With no prompt it is zero."""
        return self.attention(control, words, mask) @ self.value(words)
