"""What an experiment is made of: runs to train, arms that score them, and claims that compare two arms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from ..common.images import Size
from ..common.settings import Denoising, Sampling

DAMAGED = "a quarter as long"


@dataclass(frozen=True)
class Scale:
    """What `--budget` chooses. Every arm of an experiment gets the same."""

    name: str
    side: int  # of the pictures, in pixels
    width: int  # of the usual generator, which has six layers
    batch: int
    steps: int
    scenes: int  # in the training set
    scored: int  # held-out pictures for each seed; no two seeds share one
    seeds: int = 3
    pool: int = 0  # pictures of each size to keep on the device

    def for_photos(self) -> "Scale":
        """Photos have detail at every size, so a GPU takes them at the paper's."""
        return replace(self, side=256, batch=8, steps=2000, pool=0) if self.name == "gpu" else self

    def size(self, shape: tuple[float, float]) -> Size:
        """Multiples of `side` -> whole tokens."""
        return 4 * round(self.side * shape[0] / 4), 4 * round(self.side * shape[1] / 4)


SCALES = {
    "smoke": Scale("smoke", side=24, width=32, batch=2, steps=4, scenes=8, scored=2, seeds=2),
    "laptop": Scale("laptop", side=48, width=64, batch=8, steps=600, scenes=3000, scored=128),
    "gpu": Scale("gpu", side=96, width=256, batch=32, steps=4000, scenes=20000, scored=320, pool=4000),
}


@dataclass(frozen=True)
class Run:
    """One training, told by how it differs from the usual one. Equal runs are trained only once."""

    settings: tuple[str, ...] = ()  # as for `train --set`
    data: str = "scenes"  # or "photos", or "layouts": scenes whose mask is their boxes
    method: str = "controlar"  # or "frido", or "tokenizer" for Frido's tokenizer alone
    length: float = 1.0  # as a share of the scale's steps
    as_long_as: "Run | None" = None  # take as many steps as fit into that run's time
    start: "Run | None" = None  # fine-tune that run's model, the same one for every seed
    tuning: str = "full"
    brief: bool = False  # keep only the last model, for one that is large

    @property
    def own_tokenizer(self) -> bool:
        """With Frido, tokenizers are compared too, so each seed trains one. Other runs use a bundled one."""
        return self.data == "layouts" or self.method != "controlar"

    def but(self, *settings: str) -> "Run":
        return replace(self, settings=(*self.settings, *settings))


@dataclass(frozen=True)
class Arm:
    model: Run | str  # a name is a bundled model, whose seeds differ only in their scenes and their noise
    sampling: Sampling | Denoising = Sampling(guidance=1.0, temperature=0.8)  # guidance would inflate F1
    shapes: tuple[tuple[float, float], ...] = ((1, 1),)  # to score at, in multiples of the scale's side
    stretched: bool = False  # generate a square, and resize it to each shape


@dataclass(frozen=True)
class Claim:
    """`winner` scores better than `loser` on `metric`."""

    text: str
    paper: str  # the paper's figures, the winner's first
    metric: str
    winner: str
    loser: str
    losers_metric: str = ""  # if it is another, such as a floor


@dataclass(frozen=True)
class Experiment:
    source: str  # where in the paper
    setup: str  # a few sentences for the results page
    arms: Mapping[str, Arm]
    claims: Sequence[Claim]
    columns: Sequence[str] = ("f1", "f1_wrong_control", "distance", "loss")  # of its table
    race: bool = False  # also score on the way, and measure what a step costs
    sound: str = ""  # the arm of which DAMAGED is a worse copy, if there is one

    def with_damaged(self, sound: str) -> "Experiment":
        """Add an arm that is worse on purpose. A score that cannot see that can see nothing."""
        arm = self.arms[sound]
        assert isinstance(arm.model, Run)
        damaged = replace(arm, model=replace(arm.model, length=arm.model.length / 4))
        return replace(self, arms={**self.arms, DAMAGED: damaged}, sound=sound)


Declaration = Callable[[Scale], Experiment]
