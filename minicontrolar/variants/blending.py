"""Several controls at once. The picture gets a weighted sum of their control tokens.

Maps of shape, such as edges and depth, compete, so each is encoded alone. Colours add to a shape, and are
encoded together with it, so that a stroke of paint can fill its region and stop at a line (colour.py).
"""

from collections.abc import Mapping

from torch import Tensor

from ..model import Generator


def shape_strength(strengths: Mapping[str, float]) -> float:
    """That of the strongest map but for colours, which leave the model to invent every edge."""
    return max((strength for kind, strength in strengths.items() if kind != "colour"), default=0)


def mixture(strengths: Mapping[str, float]) -> dict[tuple[str, ...], float]:
    """The groups of kinds to encode together, with weights that sum to 1. No strength is 0."""
    shapes = {kind: strength for kind, strength in sorted(strengths.items()) if kind != "colour"}
    shape, colour = shape_strength(strengths), strengths.get("colour", 0)
    both = min(shape, colour)
    groups: dict[tuple[str, ...], float] = {("colour",): colour - both}
    for kind, strength in shapes.items():
        share = strength / sum(shapes.values())
        groups |= {(kind,): share * (shape - both), (kind, "colour"): share * both}
    return {group: weight / max(shape, colour) for group, weight in groups.items() if weight}


def blend_controls(model: Generator, maps: Tensor, weights: Tensor) -> Tensor:
    """Maps (b, k, channels, height, width) and weights (b, k), on the CPU -> control tokens (b, n, _)."""
    if maps.is_cpu:  # which skips the maps with no weight
        rows, columns = (-(-side // model.stride) for side in maps.shape[-2:])
        tokens = maps.new_zeros(*weights.shape, rows * columns, model.encoder.width)
        if (used := weights > 0).any():
            tokens[used] = model.encode_control(maps[used]).float()
    else:  # a GPU would plan its convolutions anew for each count of maps
        tokens = model.encode_control(maps.flatten(0, 1)).unflatten(0, tuple(weights.shape))
    return (weights.to(maps.device)[..., None, None] * tokens).sum(1)
