"""Training and scoring the arms that draw from layouts. Each seed trains its own tokenizer too."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from typing import Any

import torch
from PIL import Image

from ..benchmark.measure import seconds
from ..datasets import Example
from ..datasets.boxes import BoxedScenes
from ..frido import evaluation
from ..frido.diffusion import Denoising
from ..frido.recipes import FridoRecipe
from ..images import read_image, save_image, sheet
from ..sampling import Sampling
from ..stages import Stages
from ..tasks.tokenizer import TokenizerTask
from ..training import Budget, Task, train
from .costs import step_cost
from .design import LayoutArm, Run
from .runs import FIRST_TRY, RATES, Lab
from .scoring import SHOWN, share_of

Images = Sequence[Image.Image]
TOKENIZER_LENGTH, DENOISER_LENGTH = 2, 1.5  # in the scale's steps
TIMED = 16  # pictures in a timed batch

boxed_scenes = cache(BoxedScenes)


def recipe_for(lab: Lab, arm: LayoutArm) -> Stages:
    s = lab.scale
    shared = [f"pool={s.scenes}", f"tokenizer.pool={s.scenes}", f"tokenizer.batch={s.batch}"]
    shared.append(f"tokenizer.sides={s.side},{s.side}")
    if arm.method == "controlar":
        own = ["kind=seg", "order=wavefront", f"lr={RATES[FIRST_TRY]}", "tokenizer.codes=1024"]
        return lab.recipe(Run()).changed(
            [*shared, *own, "tokenizer.encoder_kernel=3", "tokenizer.encoder_width=48"]
        )
    own = [
        "tokenizer.codes=256",
        "tokenizer.decoder_width=48",
        f"width={max(32, s.width // 2)}",
        "kind=layout",
    ]
    own += [f"side={s.side}", "oblong=0", f"batch={2 * s.batch}", "finer=0.5", "lr=0.005"]
    return FridoRecipe().changed([*shared, *own, *arm.settings])


def run_to_end(lab: Lab, task: Task, steps: int, seed: int) -> None:
    """Train `task`, or load its weights if that is done."""
    place = lab.store.place(task.name, task.settings, steps, seed, lab.device.type)

    def work() -> float:
        return list(train(task, Budget(steps), place / "training", seed, 1, progress_bar=False))[
            -1
        ].held_out_loss

    lab.store.once(place, work)
    work()  # another process may have done the training


def new_task(lab: Lab, arm: LayoutArm, seed: int) -> tuple[Any, Task]:
    """A pipeline with a trained tokenizer, and the task that trains the rest."""
    recipe, data = recipe_for(lab, arm), boxed_scenes(lab.scale.scenes)
    torch.manual_seed(seed)
    task = TokenizerTask(recipe.new_tokenizer(), data, recipe.tokenizer_training, lab.device)
    run_to_end(lab, task, TOKENIZER_LENGTH * lab.scale.steps, seed)
    torch.manual_seed(seed)
    pipe = recipe.new_pipeline(task.tokenizer, recipe.card(data))
    return pipe, recipe.new_task(pipe, data, lab.device)


def steps_for(lab: Lab, arm: LayoutArm) -> int:
    def cost(arm: LayoutArm) -> float:
        place = lab.store.place("cost", recipe_for(lab, arm), lab.device.type)
        return lab.store.once(
            place, lambda: step_cost(new_task(lab, arm, 0)[1], 0, min(60, lab.scale.steps))
        )["step_ms"]

    share = {"tokenizer": TOKENIZER_LENGTH, "frido": DENOISER_LENGTH}.get(arm.method)
    return max(1, round(lab.scale.steps * (share or DENOISER_LENGTH * cost(LayoutArm()) / cost(arm))))


def drawer(pipe: Any, arm: LayoutArm, seed: int) -> Callable[[Sequence[Example]], Images]:
    def with_controlar(examples: Sequence[Example]) -> Images:
        labels, maps = [e.label for e in examples], [{"seg": e.control("seg")} for e in examples]
        seeds, how = range(seed, seed + len(labels)), Sampling(guidance=1, temperature=0.8)
        return pipe.draw(labels, maps, examples[0].image.size, seeds, how)

    with_frido = partial(
        evaluation.draw_for, pipe, kind="layout", seed=seed, how=Denoising(arm.steps, guidance=1)
    )
    return with_controlar if arm.method == "controlar" else with_frido


def picture_scores(lab: Lab, images: Images, examples: Sequence[Example]) -> dict[str, float]:
    data = boxed_scenes(lab.scale.scenes)
    others = data.examples(data.train[: 4 * lab.scale.scored], images[0].size)
    scores = evaluation.agreement_scores(images, examples, "layout")
    scores |= evaluation.realism_scores(images, examples, others, "layout", evaluation.judge_features)
    return evaluation.measured({name: x for name, x in scores.items() if name != "exact_of_two"}, len(images))


def measure_layout_arm(lab: Lab, arm: LayoutArm, seed: int) -> dict[str, Any]:
    """One seed's results, in the form of `runner.measure_arm`."""
    data, size, recipe = boxed_scenes(lab.scale.scenes), lab.scale.size((1, 1)), recipe_for(lab, arm)
    examples, steps = data.examples(share_of(data, lab.scale, seed), size), steps_for(lab, arm)
    real, (pipe, task), how = [e.image for e in examples], new_task(lab, arm, seed), recipe.tokenizer_training
    if arm.method != "tokenizer":
        run_to_end(lab, task, steps, seed)
        how = recipe.generator_training
    place = lab.store.place(
        "scores", recipe, replace(arm, settings=()), steps, lab.scale, seed, lab.device.type
    )

    def work() -> dict[str, float]:
        if arm.method == "tokenizer":
            tokens = pipe.encode(real[: SHOWN // 2])
            both = [*pipe.decode(tokens), *pipe.decode(tokens[:1])]
            save_image(sheet([[image.crop((0, 0, *size)) for image in both]]), place / "strip.png")
            return evaluation.measured(
                evaluation.tokenizer_scores(pipe, real, evaluation.judge_features), len(real)
            )
        made = draw(examples)
        save_image(sheet([made[:SHOWN]]), place / "strip.png")
        weights = sum(weight.numel() for weight in task.networks.parameters())
        return picture_scores(lab, made, examples) | {"weights": weights}

    def milliseconds() -> float:
        timed = examples[:TIMED]
        return 1000 * min(seconds(partial(draw, timed), lab.device) for _ in range(2)) / len(timed)

    draw = drawer(pipe, arm, 10_000 * seed)
    scores, shown = lab.store.once(place, work), real[:SHOWN]
    if arm.method == "tokenizer":
        shown = 2 * real[: SHOWN // 2]
    else:
        true = lab.store.once(
            lab.store.place("true", lab.scale, seed), lambda: picture_scores(lab, real, examples)
        )
        scores["picture_ms"] = lab.store.once(lab.store.place("time", place.name), milliseconds)
        scores |= {f"{name}_real": value for name, value in true.items()}
    settings = {"sizes": [size], "sampling_steps": arm.steps, "tokenizer": asdict(recipe.tokenizer)}
    settings |= (
        asdict(how) | {"steps": steps} | (asdict(recipe.generator) if arm.method != "tokenizer" else {})
    )
    return {
        "scores": scores,
        "curves": {},
        "settings": settings,
        "strips": (sheet([shown]), read_image(place / "strip.png")),
    }
