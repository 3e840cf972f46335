"""Running an experiment: train and score each arm for each seed, and write what was measured."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image
from tqdm import tqdm

from ..common.devices import has_bf16
from ..common.errors import InputError
from ..common.files import write_atomically
from ..common.images import labelled, read_image, save_image
from ..metrics.realism import dinov2
from ..pipeline import load
from ..pipeline.folders import find_model, fingerprint
from .benchmark.measure import describe
from .design import Arm, Experiment, Run
from .fingerprints import own_definitions
from .report import RESULTS, Result
from .runs import Lab
from .scoring import Scores, bounds_at, over_sizes, score_at, share_of, tokenizer_at


def scored(lab: Lab, arm: Arm, model: Path, seed: int, bounds: bool = False) -> tuple[Scores, Image.Image]:
    """The scores and the strip of `model`, or with `bounds` those of the true pictures."""
    run, pipe = arm.model, load(model, lab.device)
    data, sizes = lab.data(run), [lab.scale.size(shape) for shape in arm.shapes]
    measure: Callable[..., Any] = partial(score_at, arm=arm)
    inputs: tuple[object, ...] = model.parts[-2:], pipe.card.training, arm.sampling, arm.stretched
    if bounds:
        own = isinstance(run, Run) and own_definitions(lab.recipe(run))
        measure, inputs = bounds_at, (fingerprint(pipe.tokenizer), pipe.kinds, pipe.card.words, own)
    elif isinstance(run, Run) and run.method == "tokenizer":
        measure = tokenizer_at
    place = lab.store.place("scores", inputs, sizes, data.fingerprint, lab.scale, seed, lab.device.type)

    def work() -> Scores:
        scores, strip = over_sizes({size: measure(pipe, data, lab.scale, seed, size) for size in sizes})
        save_image(strip, place / "strip.png")
        return scores

    return lab.store.once(place, work), read_image(place / "strip.png")


def measure_arm(lab: Lab, arm: Arm, seed: int, race: bool) -> dict[str, Any]:
    """One seed's `scores`, `curves` {metric: [[step, value], ...]}, `settings` and two `strips`."""
    run, scores, curves = arm.model, dict[str, float](), dict[str, Any]()
    settings: dict[str, Any] = {"sampling": asdict(arm.sampling), "stretched": arm.stretched}
    settings["sizes"] = [lab.scale.size(shape) for shape in arm.shapes]
    if isinstance(run, Run):
        done, recipe = lab.train(run, seed), lab.recipe(run)
        place = lab.place(run, seed, done["rate"])
        model = place / "model"
        settings |= {"steps": done["steps"], "tuning": run.tuning, "tokenizer": asdict(recipe.tokenizer)}
        settings["equal_time"] = bool(run.as_long_as)
        if run.method == "tokenizer":
            settings |= asdict(recipe.tokenizer_training)
        else:
            settings |= asdict(recipe.generator) | asdict(replace(recipe.generator_training, lr=done["rate"]))
            scores = {"loss": done["losses"][-1][1]} | {
                key: done[key] for key in ("weights", "trained_weights")
            }
            curves["loss"] = done["losses"]
        if race:
            scores |= lab.cost(run, seed)
            stops = {step: place / f"step-{step}" for step, _ in done["losses"]} | {done["steps"]: model}
            on_the_way = {step: scored(lab, arm, folder, seed)[0] for step, folder in stops.items()}
            curves |= {key: [[step, x[key]] for step, x in on_the_way.items()] for key in ("f1", "distance")}
    else:
        model, settings["model"] = find_model(run), run
    (own, strip), (bounds, true) = scored(lab, arm, model, seed), scored(lab, arm, model, seed, bounds=True)
    return {"scores": own | scores | bounds, "curves": curves, "settings": settings, "strips": (true, strip)}


def prepare(lab: Lab, experiment: Experiment) -> None:
    """Meet a wrong setting, a failed download or too few photos now, and not after an hour."""
    for run in (arm.model for arm in experiment.arms.values() if isinstance(arm.model, Run)):
        recipe, data = lab.recipe(run), lab.data(run)
        if len(share_of(data, lab.scale, 0)) < 2:
            raise InputError("Each seed needs 2 held-out photos, and one in ten is held out. Add photos.")
        if run.data == "photos":
            dinov2(lab.device)
        recipe.rehearse(data)
        recipe.new_task(data, recipe.new_tokenizer(), download=lab.scale.name != "smoke")


def result_path(folder: Path | None, name: str, budget: str) -> Path:
    """FOLDER/NAME.json. If that holds another budget's results, a subfolder, so that none are lost."""
    path = (folder or RESULTS).expanduser() / f"{name}.json"
    try:
        taken = path.exists() and json.loads(path.read_bytes())["budget"]["name"] != budget
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{str(path)!r} is not an experiment's result. Move it, or give --out.") from None
    return path.parent / budget / path.name if taken else path


def run_experiment(lab: Lab, name: str, experiment: Experiment) -> tuple[Result, Image.Image]:
    """The results, and the first seed's pictures."""
    prepare(lab, experiment)
    lab.store.spent.clear()
    arms: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    curves: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    settings, strips = {}, dict[str, Image.Image]()
    work = [(seed, title) for seed in range(lab.scale.seeds) for title in experiment.arms]
    for seed, title in (bar := tqdm(work, desc=name, unit="run")):
        bar.set_postfix_str(f"{title}, seed {seed}")
        arm = experiment.arms[title]
        measured = measure_arm(lab, arm, seed, experiment.race)
        for metric, value in measured["scores"].items():
            arms[title][metric].append(round(value, 4))
        for metric, points in measured["curves"].items():
            curves[title][metric].append([[step, round(value, 4)] for step, value in points])
        settings[title] = measured["settings"]
        if seed == 0:
            strips["true"], strips[title] = measured["strips"]

    data = lab.data(arm.model)
    if name.endswith("-photos"):  # these sheets are published, and the photos are not ours
        del strips["true"]
    result = {
        "name": name,
        "budget": asdict(lab.scale),
        "seeds": list(range(lab.scale.seeds)),
        "samples": len(share_of(data, lab.scale, 0)),
        "training_pictures": len(data.train),
        "hardware": f"{describe(lab.device)}; trained in {'bfloat16' if has_bf16(lab.device) else 'float32'}",
        "processor_seconds": round(sum(lab.store.spent.values())),
        "arms": arms,
        "curves": curves,
        "settings": settings,
    }
    zoom = 2 if strips[title].width < 560 else 1
    return result, labelled({name: [strip] for name, strip in strips.items()}, zoom=zoom)


def save_result(result: Result, pictures: Image.Image, path: Path) -> None:
    save_image(pictures, path.with_suffix(".png"))
    # One line for each list of numbers, so that the file can be read and compared.
    text = re.sub(r"\[[^{}\"]*\]", lambda found: "".join(found[0].split()), json.dumps(result, indent=1))
    write_atomically(path, text.encode() + b"\n")
