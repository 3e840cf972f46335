"""Word numbers -> one prompt vector, which the generator then treats just as it treats a class.

The paper puts the words in front of the sequence. LlamaGen gives those slots zero keys, so attention can only
average them: there too, the picture sees its text as a summary.
"""

import torch
from torch import Tensor, nn

from .pretrained import t5_encoder
from .prompts import T5_TOKENS


class TextEncoder(nn.Module):
    """Word vectors are learned (`name` is "words") or come from a frozen T5, which is not saved with us."""

    def __init__(self, name: str, vocabulary: int, width: int) -> None:
        super().__init__()
        self.name = name
        if name == "words":
            self.words: nn.Module = nn.Embedding(vocabulary + 1, width)
        else:
            t5_width = t5_encoder(name, torch.device("cpu")).config.d_model
            self.words = nn.Sequential(nn.LayerNorm(t5_width), nn.Linear(t5_width, width))
        self.places = nn.Parameter(0.5 + torch.randn(T5_TOKENS, width))
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, 2 * width))

    def forward(self, numbers: Tensor) -> Tensor:
        """(b, words), padded with 0 -> (b, 2, width). A row of zeros is "no prompt"."""
        inputs = numbers = numbers[:, : max(1, int(numbers.count_nonzero(1).max()))]
        if self.name != "words":
            inputs = t5_encoder(self.name, numbers.device)(numbers, numbers > 0).last_hidden_state
        # A plain sum would not know which colour goes with which shape. A product with the place does.
        placed = self.words(inputs) * self.places[: numbers.shape[1]]
        return self.mlp((placed * (numbers > 0)[..., None]).sum(1) / 2).unflatten(1, (2, -1))
