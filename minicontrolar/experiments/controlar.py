"""ControlAR's experiments. The paper's FID stands beside our `distance`: only their directions compare."""

from dataclasses import replace
from functools import partial

from ..common.settings import Sampling
from .design import Arm, Claim, Declaration, Experiment, Run, Scale

USUAL = Run()


def both(text: str, winner: str, loser: str, f1: str, fid: str) -> list[Claim]:
    """The paper's usual claim: closer to the control, and more real."""
    return [
        Claim(f"{text}: consistency", f1, "f1", winner, loser),
        Claim(f"{text}: realism", fid, "distance", winner, loser),
    ]


def decoding_vs_prefilling(scale: Scale) -> Experiment:
    prefilling = USUAL.but("fusion=prefilling")
    ours, steps, time = "conditional decoding", "prefilling", "prefilling, equal time"
    return Experiment(
        "Fig. 2",
        "Both use the same encoder, and each prefilled control token has its own cell's position.",
        {ours: Arm(USUAL), steps: Arm(prefilling), time: Arm(replace(prefilling, as_long_as=USUAL))},
        [
            *both("Decoding beats prefilling", ours, steps, "a curve", "FID 10.64, 26.45"),
            *both("The same at equal time", ours, time, "not tested", "not tested"),
            Claim("A step of decoding takes less time", "in ratio 1, 1.96", "step_ms", ours, steps),
            Claim("A step of decoding takes less memory", "in ratio 1, 1.59", "peak_mb", ours, steps),
        ],
        ("f1", "f1_wrong_control", "distance", "loss", "step_ms", "peak_mb"),
        race=True,
    )


def encoders(scale: Scale) -> Experiment:
    side = scale.size((2 / 3, 2 / 3))[0]
    smaller = f"sides={side},{side}", f"batch_tokens={scale.batch * (side // 4) ** 2}"
    short = Run(smaller, length=1 / 3, brief=True)
    names = {"CNN": "cnn", "ViT-S": "vit-s", "DINOv2-S": "dinov2-s", "DINOv2-S, redrawn": "dinov2-s-redrawn"}
    larger = both("DINOv2-B beats DINOv2-S", "DINOv2-B", "DINOv2-S", "34.07, 33.38", "FID 9.47, 10.87")
    names |= {"DINOv2-B": "dinov2-b"} if scale.name == "gpu" else {}
    return Experiment(
        "Table 4",
        "A ViT is slow, so all arms get smaller pictures and a third of the steps. The paper's CNN is as "
        "large as its ViT; ours is far smaller. `redrawn` has new linear layers, as in the authors' code.",
        {name: Arm(short.but(f"encoder={key}"), shapes=((2 / 3, 2 / 3),)) for name, key in names.items()},
        [
            *both("ViT-S beats a CNN", "ViT-S", "CNN", "34.15, 33.55", "FID 10.64, 12.27"),
            *both("ViT-S beats DINOv2-S on edges", "ViT-S", "DINOv2-S", "34.15, 33.38", "FID 10.64, 10.87"),
            *both("Pretraining the encoder helps", "DINOv2-S", "DINOv2-S, redrawn", "implied", "implied"),
            *(larger if "DINOv2-B" in names else []),
        ],
        ("f1", "f1_wrong_control", "distance", "loss", "weights"),
    )


def fusion(scale: Scale) -> Experiment:
    cross, first, three, every = "cross-attention", "add at one layer", "add at three", "add at all six"
    return Experiment(
        "Table 5",
        "Cross-attention enters before the first layer, with rotary positions on its queries and keys.",
        {
            cross: Arm(USUAL.but("fusion=cross_attention")),
            first: Arm(USUAL.but("fusion=first_layer")),
            three: Arm(USUAL),
            every: Arm(USUAL.but("fusion=every_layer")),
            "three, no shift": Arm(USUAL.but("fusion=unshifted")),
        },
        [
            *both("Addition beats cross-attention", first, cross, "34.01, 30.86", "FID 11.02, 15.34"),
            *both("Three layers beat one", three, first, "34.15, 34.01", "FID 10.64, 11.02"),
            Claim("All layers beat three: consistency", "34.21, 34.15", "f1", every, three),
            Claim("Three layers beat all: realism", "FID 10.64, 11.75", "distance", three, every),
            Claim("The shift helps: consistency", "implied", "f1", three, "three, no shift"),
        ],
    )


def fine_tuning(scale: Scale) -> Experiment:
    tuned = partial(Run, length=1 / 2, start=Run(("drop_control=1",), length=2))
    return Experiment(
        "Table 6",
        "One model trains for twice the usual steps with no control. Each arm and seed gives it a new "
        "encoder and projections, and half the usual steps. LoRA has rank 4, on the transformer's matrices.",
        {name: Arm(tuned(tuning=name.lower())) for name in ("frozen", "LoRA", "full")},
        [
            *both("LoRA beats a frozen model", "LoRA", "frozen", "32.90, 30.62", "FID 13.20, 13.67"),
            *both("Full fine-tuning beats LoRA", "full", "LoRA", "34.15, 32.90", "FID 10.64, 13.20"),
        ],
        ("f1", "f1_wrong_control", "distance", "loss", "trained_weights"),
    )


def backbones(scale: Scale) -> Experiment:
    mamba, depth = USUAL.but("backbone=mamba", "depth=9", "heads=4"), "kind=depth"
    return Experiment(
        "Table 1",
        "Nine Mamba layers have about as many weights as six transformer blocks.",
        {
            "transformer": Arm(USUAL),
            "mamba": Arm(mamba),
            "transformer, depth": Arm(USUAL.but(depth)),
            "mamba, depth": Arm(mamba.but(depth)),
        },
        [
            Claim("Mamba follows edges", "30.36", "f1", "mamba", "mamba", "f1_wrong_control"),
            Claim(
                "Mamba follows depth", "35.01", "rmse", "mamba, depth", "mamba, depth", "rmse_wrong_control"
            ),
            *both("The transformer beats Mamba", "transformer", "mamba", "34.91, 30.36", "FID 7.69, 9.66"),
            Claim(
                "It beats Mamba on depth too", "31.11, 35.01", "rmse", "transformer, depth", "mamba, depth"
            ),
        ],
        ("f1", "f1_wrong_control", "rmse", "rmse_wrong_control", "distance", "loss", "weights"),
    )


def model_size(scale: Scale) -> Experiment:
    def arm(width: int) -> Arm:
        return Arm(USUAL.but(f"width={width}", f"heads={max(1, width // 32)}"))

    return Experiment(
        "Table 1",
        "Half, once and twice the usual width, with the same encoder and the same steps.",
        {"small": arm(scale.width // 2), "usual": arm(scale.width), "large": arm(2 * scale.width)},
        both("A larger model is better", "large", "usual", "34.91, 34.15", "FID 7.69, 10.64"),
        ("f1", "f1_wrong_control", "distance", "loss", "weights"),
    )


def multi_resolution(scale: Scale) -> Experiment:
    (low, high), tokens = scale.size((2 / 3, 2)), (3 * scale.side // 8) ** 2
    many = USUAL.but(f"sides={low},{high}", f"max_tokens={tokens}", f"side_step={max(1, scale.side // 24)}")
    arm = partial(Arm, shapes=((2 / 3, 2), (1, 2), (1, 1), (2, 1), (2, 2 / 3)))
    return Experiment(
        "Fig. 6",
        "`stretched` is the paper's baseline: the fixed-size model draws its square, which is then resized. "
        "Both runs see as many tokens a step. Scores are means over five shapes, from 1:3 to 3:1.",
        {"stretched": arm(USUAL, stretched=True), "fixed size": arm(USUAL), "multi-resolution": arm(many)},
        [
            Claim("Many sizes beat resizing a square", "a curve", "f1", "multi-resolution", "stretched"),
            *both("Many sizes beat one, unresized", "multi-resolution", "fixed size", "implied", "implied"),
        ],
        ("f1", "f1_wrong_control", "distance"),
    )


def ramp(scale: Scale) -> Experiment:
    low, high = (8 * round(scale.side * share / 8) for share in (2 / 3, 4 / 3))
    ramped = USUAL.but("kind=ramp", "encoder=waves", f"sides={low},{high}", "side_step=2")
    fixed = ramped.but(f"fixed_grid={high // 4}")
    arm = partial(Arm, shapes=((1 - 4 / scale.side, 1), (1 + 4 / scale.side, 1)))
    bare, given = Sampling(strength=0, guidance=1), Sampling(guidance=1)
    without, with_ramp, true = "fixed grid, no ramp", "fixed grid, ramp", "true positions, no ramp"
    return Experiment(
        "Fig. 8",
        "Three models train at widths of an even number of tokens, and are scored at two odd ones.",
        {
            without: arm(fixed.but("drop_control=1"), bare),
            with_ramp: arm(fixed, given),
            true: arm(ramped.but("drop_control=1"), bare),
        },
        [
            Claim("The ramp makes rows line up", "pictures", "roughness", with_ramp, without),
            Claim("The ramp makes pictures more real", "pictures", "distance", with_ramp, without),
            Claim("The ramp beats true positions", "not tested", "distance", with_ramp, true),
        ],
        ("roughness", "distance"),
    )


def strength(scale: Scale) -> Experiment:
    def arm(amount: float, guidance: float = 1) -> Arm:
        return Arm("scenes", Sampling(amount, guidance), shapes=((4 / 3, 4 / 3),))

    arms = {f"strength {amount:g}": arm(amount) for amount in (0, 0.25, 0.5, 1)}
    return Experiment(
        "Fig. 7, 9",
        "The bundled `scenes` model under edges, since a short run cannot read text. So the seeds share one "
        "training, and differ in scenes and noise. In a conflict, the caption names other shapes.",
        arms | {f"guidance {amount}": arm(1, amount) for amount in (2, 4)},
        [
            Claim("Half strength follows more than none", "pictures", "f1", "strength 0.5", "strength 0"),
            Claim("Full strength follows more than half", "pictures", "f1", "strength 1", "strength 0.5"),
            Claim("Less strength lets the text win", "pictures", "conflict", "strength 0.25", "strength 1"),
            *both("Guidance helps", "guidance 4", "strength 1", "the code's default", "the code's default"),
        ],
        ("f1", "f1_wrong_control", "distance", "prompt", "conflict"),
    )


def order(scale: Scale) -> Experiment:
    return Experiment(
        "Ours",
        "The paper decodes in raster order. Does our faster wavefront cost anything?",
        {"raster": Arm(USUAL), "wavefront": Arm(USUAL.but("order=wavefront"))},
        both("Raster order beats the wavefront", "raster", "wavefront", "not tested", "not tested"),
    )


EXPERIMENTS: dict[str, Declaration] = {
    "decoding-vs-prefilling": decoding_vs_prefilling,
    "encoders": encoders,
    "fusion": fusion,
    "fine-tuning": fine_tuning,
    "backbones": backbones,
    "model-size": model_size,
    "multi-resolution": multi_resolution,
    "ramp": ramp,
    "strength": strength,
    "order": order,
}
