"""The one rule that turns measurements into a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, stdev

from scipy.special import stdtrit

from .design import DAMAGED, Claim

Arms = Mapping[str, Mapping[str, Sequence[float]]]
REPRODUCED, CONTRADICTED = "reproduced", "contradicted"
NO_DIFFERENCE, CANNOT_TELL = "no difference over 5%", "this test cannot tell"
MARGIN = 0.05  # of the loser's score
COSTS = ("step_ms", "peak_mb", "picture_ms", "weights")  # which damage does not change


@dataclass(frozen=True)
class Metric:
    title: str
    higher_is_better: bool
    digits: int = 1


METRICS = {
    "f1": Metric("F1", True),
    "rmse": Metric("RMSE", False),
    "miou": Metric("mIoU", True),
    "distance": Metric("Distance", False, 2),
    "kernel_distance": Metric("Kernel distance", False, 2),
    "class_vote": Metric("Species recognised, %", True),
    "loss": Metric("Loss", False, 3),
    "roughness": Metric("Roughness", False, 2),
    "prompt": Metric("Objects as asked, %", True),
    "conflict": Metric("The same in a conflict, %", True),
    "step_ms": Metric("Step, ms", False, 0),
    "peak_mb": Metric("Peak MB", False),
    "objects": Metric("In place, %", True),
    "box_ap": Metric("Box AP", True),
    "crop_distance": Metric("Crop distance", False, 2),
    "picture_ms": Metric("Picture, ms", False),
    "psnr": Metric("PSNR", True, 2),
    "ssim": Metric("SSIM", True, 2),
    "rebuilt_distance": Metric("Distance", False, 2),
    "psnr_scale_0": Metric("Coarsest alone, PSNR", True),
    "usage_scale_0": Metric("Its codes in use, %", True, 0),
    "usage_scale_1": Metric("Fine codes in use, %", True, 0),
    "weights": Metric("Weights", False, 0),
    "trained_weights": Metric("Weights that learn", False, 0),
}


def interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean of one value for each seed, and the half-width of its 95% interval by Student's t."""
    return mean(values), float(stdtrit(len(values) - 1, 0.975)) * stdev(values) / len(values) ** 0.5


def sides(claim: Claim, arms: Arms) -> tuple[Sequence[float], Sequence[float]]:
    return arms[claim.winner][claim.metric], arms[claim.loser][claim.losers_metric or claim.metric]


def lead(claim: Claim, arms: Arms) -> tuple[float, float]:
    """By how much the claimed winner wins. A seed fixes the scored pictures, so arms are paired by seed."""
    sign = 1 if METRICS[claim.metric].higher_is_better else -1
    return interval([sign * (winner - loser) for winner, loser in zip(*sides(claim, arms), strict=True)])


def relative_lead(claim: Claim, arms: Arms) -> tuple[float, float]:
    """`lead`, as a share of the loser's score."""
    (middle, half), base = lead(claim, arms), abs(mean(sides(claim, arms)[1])) or 1
    return middle / base, half / base


def sees_damage(metric: str, arms: Arms, sound: str) -> bool:
    middle, half = lead(Claim("", "", metric, sound, DAMAGED), arms)
    return middle > half


def verdict(claim: Claim, arms: Arms, sound: str = "") -> str:
    """`sound` is the arm that DAMAGED copies. Without one, finding no difference proves nothing."""
    if sound and claim.metric not in COSTS and not sees_damage(claim.metric, arms, sound):
        return CANNOT_TELL
    middle, half = relative_lead(claim, arms)
    if abs(middle) > half:
        return REPRODUCED if middle > 0 else CONTRADICTED
    return NO_DIFFERENCE if sound and abs(middle) + half < MARGIN else CANNOT_TELL
