"""The same experiments on real photos, whose scores are far from their ceiling."""

from dataclasses import replace
from functools import partial

from . import controlar, frido
from .design import Arm, Declaration, Experiment, Run, Scale

METRICS = {"distance": "kernel_distance", "box_ap": "class_vote"}  # what a score of scenes becomes
# Photos have no judge, and bring no new costs.
LEFT_OUT = ("objects", "crop_distance", "rebuilt_distance", "step_ms", "peak_mb", "picture_ms", "weights")
SETUPS = {
    "controlar": "with the tokenizer of `flowers`",
    "frido": "with the species as the condition",
    "tokenizer": "at one learning rate. The pictures are copies of two other photos",
}


def with_photos(arm: Arm) -> Arm:
    def moved(run: Run) -> Run:
        return replace(run, data="photos", as_long_as=run.as_long_as and moved(run.as_long_as))

    assert isinstance(arm.model, Run)
    return replace(arm, model=moved(arm.model))


def at_equal_time(experiment: Experiment, slow: str, quick: str) -> Experiment:
    """Add the `slow` arm, stopped when it has had the time of the `quick` one, and the claims on the two."""
    name, (arm, other) = f"{slow}, equal time", (experiment.arms[x] for x in (slow, quick))
    assert isinstance(arm.model, Run) and isinstance(other.model, Run)
    claims = [
        replace(claim, text=f"{claim.text}, at equal time", paper="not tested", **{side: name})
        for claim in experiment.claims
        for side in ("winner", "loser")
        if {claim.winner, claim.loser} == {slow, quick} and getattr(claim, side) == slow
    ]
    arms = {**experiment.arms, name: replace(arm, model=replace(arm.model, as_long_as=other.model))}
    return replace(experiment, arms=arms, claims=[*experiment.claims, *claims])


def on_photos(declare: Declaration, sound: str, timed: tuple[str, ...], scale: Scale) -> Experiment:
    scenes = at_equal_time(declare(scale), *timed) if timed else declare(scale)
    method = getattr(scenes.arms[sound].model, "method", "")
    return replace(
        scenes,
        setup=f"The arms of the experiment on scenes, {SETUPS[method]}.",
        arms={name: with_photos(arm) for name, arm in scenes.arms.items()},
        claims=[
            replace(c, metric=METRICS.get(c.metric, c.metric))
            for c in scenes.claims
            if c.metric not in LEFT_OUT
        ],
        columns=[METRICS.get(column, column) for column in scenes.columns if column not in LEFT_OUT],
        race=False,
    ).with_damaged(sound)


# The arm to damage, and the slower and the quicker arm to compare at equal time where steps differ in cost.
CHOSEN: dict[str, tuple[str, tuple[str, ...]]] = {
    "decoding-vs-prefilling": ("conditional decoding", ()),
    "encoders": ("CNN", ("ViT-S", "CNN")),
    "fusion": ("add at three", ("cross-attention", "add at one layer")),
    "multi-resolution": ("multi-resolution", ()),
    "ramp": ("fixed grid, ramp", ()),
    "frido-tokenizer": ("two scales", ()),
    "frido-scales": ("two scales", ("two scales", "one scale")),
    "frido-components": ("one U-Net, CFM", ("one U-Net, CFM", "one U-Net")),
    "frido-noise": ("alpha 0.1", ()),
}
ON_SCENES = controlar.EXPERIMENTS | frido.EXPERIMENTS
EXPERIMENTS: dict[str, Declaration] = {
    f"{name}-photos": partial(on_photos, ON_SCENES[name], *chosen) for name, chosen in CHOSEN.items()
}
