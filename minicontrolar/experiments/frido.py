"""Frido's experiments. All draw from layouts, which a minute of training can learn; the paper's use text."""

from ..common.settings import Denoising
from .design import Arm, Claim, Declaration, Experiment, Run, Scale

COLUMNS = ("objects", "box_ap", "distance", "crop_distance")
USUAL = Run(data="layouts", method="frido", length=1.5)


def arm(*settings: str, steps: int = 12) -> Arm:
    return Arm(USUAL.but(*settings), Denoising(steps, guidance=1))


def pyramid(scales: int, scale: Scale, steps: int = 0) -> Arm:
    """As many bits a picture, cells a training step and network calls a sample as the usual two scales."""
    codes, batch = {1: (1024, 1.5), 2: (256, 2), 3: (197, 3.5)}[scales]
    settings = f"tokenizer.scales={scales}", f"tokenizer.codes={codes}", f"batch={round(batch * scale.batch)}"
    return arm(*settings, steps=steps or 24 // scales)


def tokenizer(scale: Scale) -> Experiment:
    one, two, bare = "one scale", "two scales", "two, no coarse loss"
    changes = {
        one: ("tokenizer.scales=1", "tokenizer.codes=1024"),
        two: (),
        bare: ("tokenizer.coarse_loss=false",),
    }
    return Experiment(
        "Frido, Table I",
        "One book of 1,024 codes against two of 256: the same bits for a picture. The paper evens out the "
        "books' sizes, which gives its pyramid more bits. The authors' settings have no coarse loss.",
        {name: Arm(Run(settings, "layouts", "tokenizer"), Denoising()) for name, settings in changes.items()},
        [
            Claim("Two scales beat one: PSNR", "higher", "psnr", bare, one),
            Claim("Two scales beat one: SSIM", "higher", "ssim", bare, one),
            Claim("The coarse loss makes a better coarse picture", "not tested", "psnr_scale_0", two, bare),
        ],
        ("psnr", "ssim", "rebuilt_distance", "psnr_scale_0", "usage_scale_0", "usage_scale_1"),
    )


def components(scale: Scale) -> Experiment:
    two, shared, cfm = "two U-Nets", "one U-Net", "one U-Net, CFM"
    return Experiment(
        "Frido, Fig. 5",
        "Without modulation (CFM), the fine stage gets the coarse scale with its input. All arms share one "
        "encoder for the condition, and all use noise augmentation.",
        {two: arm("sharing=separate"), shared: arm("sharing=shared"), cfm: arm()},
        [
            Claim("A shared U-Net beats two: realism", "a chart", "distance", shared, two),
            Claim("A shared U-Net beats two: consistency", "a chart", "box_ap", shared, two),
            Claim("Modulation helps: realism", "a chart", "distance", cfm, shared),
            Claim("Modulation helps: consistency", "a chart", "box_ap", cfm, shared),
            Claim("Frido has fewer weights than two U-Nets", "697 M, 1,180 M", "weights", cfm, two),
        ],
        (*COLUMNS, "weights"),
    )


def scales(scale: Scale) -> Experiment:
    one, two, three = "one scale", "two scales", "three scales"
    return Experiment(
        "Frido, Table J",
        "The finest grid stays, and coarser ones are added. All arms have the same bits for a picture, "
        "cells in a training step and network calls for a sample. One scale is plain latent diffusion.",
        {name: pyramid(count, scale) for count, name in enumerate((one, two, three), start=1)},
        [
            Claim("Two scales beat one: realism", "FID lower by 2", "distance", two, one),
            Claim("Two scales beat one: consistency", "higher", "box_ap", two, one),
            Claim("A third, coarser scale hurts", "FID rises", "distance", two, three),
        ],
        (*COLUMNS, "picture_ms"),
    )


def noise(scale: Scale) -> Experiment:
    return Experiment(
        "Frido, Fig. H",
        "Alpha is the share of noise in the coarse scale that the fine stage sees in training.",
        {f"alpha {alpha:g}": arm(f"augmentation={alpha}") for alpha in (0, 0.1, 0.25, 0.5)},
        [
            Claim("A little noise beats none", "FID 106, 122", "distance", "alpha 0.1", "alpha 0"),
            Claim("A little noise beats much", "a chart", "distance", "alpha 0.1", "alpha 0.5"),
        ],
        COLUMNS,
    )


def steps(scale: Scale) -> Experiment:
    arms = {f"Frido, 2 x {n} steps": arm(steps=n) for n in (2, 4, 8, 12)}
    arms |= {f"one scale, {n} steps": pyramid(1, scale, n) for n in (3, 6, 12, 24)}
    return Experiment(
        "Frido, Fig. 6",
        "The models of `frido-scales`, at other numbers of steps. A pair of Frido's steps is set "
        "against one and a half steps of the single scale, which should take about as long.",
        arms,
        [
            Claim(
                "Frido is more real in a short time",
                "a curve",
                "distance",
                "Frido, 2 x 4 steps",
                "one scale, 6 steps",
            ),
            Claim(
                "The same in twice the time",
                "a curve",
                "distance",
                "Frido, 2 x 8 steps",
                "one scale, 12 steps",
            ),
            Claim(
                "Coarse steps save time",
                "implied",
                "picture_ms",
                "Frido, 2 x 12 steps",
                "one scale, 24 steps",
            ),
        ],
        ("picture_ms", "distance", "box_ap"),
    )


def versus_controlar(scale: Scale) -> Experiment:
    frido, corners, other = "Frido", "Frido, corner tokens", "ControlAR"
    return Experiment(
        "Ours, both methods",
        "ControlAR gets each layout as a mask with its boxes painted in, and draws in wavefront order. Its "
        "tokenizer has the same bits and steps, and its generator as many steps as fit into Frido's time.",
        {
            frido: arm(),
            corners: arm("boxes=corners"),
            other: Arm(Run(data="layouts", length=USUAL.length, as_long_as=USUAL)),
        },
        [
            Claim("Frido follows a layout better than ControlAR", "not tested", "box_ap", frido, other),
            Claim("Frido is more real than ControlAR", "not tested", "distance", frido, other),
            Claim("ControlAR draws faster than Frido", "not tested", "picture_ms", other, frido),
            Claim("Fourier boxes beat the paper's corner tokens", "not tested", "objects", frido, corners),
        ],
        (*COLUMNS, "picture_ms", "weights"),
    )


EXPERIMENTS: dict[str, Declaration] = {
    "frido-tokenizer": tokenizer,
    "frido-components": components,
    "frido-scales": scales,
    "frido-noise": noise,
    "frido-steps": steps,
    "frido-vs-controlar": versus_controlar,
}
