"""Running an experiment: train and score each arm for each seed, and write what was measured."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont
from tqdm import tqdm

from .. import metrics
from ..benchmark.measure import describe
from ..devices import has_bf16
from ..encoder import ENCODERS
from ..errors import InputError
from ..files import write_atomically
from ..images import enlarge, read_image, save_image, sheet
from ..loading import load
from ..model_folders import find_model
from .design import Arm, Experiment, Run
from .layout_runs import measure_layout_arm
from .report import RESULTS
from .runs import Lab
from .scoring import Scores, bounds_at, over_sizes, score_at, share_of


def scored(lab: Lab, arm: Arm, model: Path, seed: int, bounds: bool = False) -> tuple[Scores, Image.Image]:
    """The scores and the strip of `model`, or with `bounds` those of the true pictures."""
    data, sizes = lab.data(arm.model), [lab.scale.size(shape) for shape in arm.shapes]
    pipe = load(model, lab.device)
    if bounds:
        inputs: tuple[object, ...] = pipe.tokenizer.fingerprint(), pipe.card.control_kinds[0]
    else:
        inputs = model.parts[-2:], pipe.card.training, arm.sampling, arm.stretched
    place = lab.store.place("scores", inputs, sizes, data.fingerprint, lab.scale, seed, lab.device.type)

    def work() -> Scores:
        measure: Callable[..., Any] = bounds_at if bounds else lambda pipe, *rest: score_at(pipe, arm, *rest)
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
        done = lab.train(run, seed)
        place = lab.place(run, seed, done["rate"])
        recipe, model, curves["loss"] = lab.recipe(run), place / "model", done["losses"]
        settings |= asdict(recipe.generator) | asdict(replace(recipe.generator_training, lr=done["rate"]))
        settings |= {"steps": done["steps"], "tuning": run.tuning}
        scores = {"loss": done["losses"][-1][1]} | {key: done[key] for key in ("weights", "trained_weights")}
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
    """Meet a failed download or too few photos now, and not after an hour."""
    for run in (
        arm.model for arm in experiment.arms.values() if isinstance(arm, Arm) and isinstance(arm.model, Run)
    ):
        if len(share_of(lab.data(run), lab.scale, 0)) < 2:
            raise InputError("Each seed needs 2 held-out photos, and one in ten is held out. Add photos.")
        if run.photos:
            metrics.dinov2(lab.device)
        ENCODERS[lab.recipe(run).generator.encoder](1, 4, lab.scale.name != "smoke")


def labelled(strips: dict[str, Image.Image], zoom: int) -> Image.Image:
    rows = []
    for name, strip in strips.items():
        label = Image.new("RGB", (130, zoom * strip.height), "white")
        text, font = name.replace(", ", ",\n").replace("l dec", "l\ndec"), ImageFont.load_default(15)
        ImageDraw.Draw(label).multiline_text(
            (122, label.height / 2), text, "black", font, "rm", align="right"
        )
        rows.append([label, enlarge(strip, zoom)])
    return sheet(rows, gap=4)


def result_path(folder: Path | None, name: str, budget: str) -> Path:
    """FOLDER/NAME.json. If that holds another budget's results, a subfolder, so that none are lost."""
    path = (folder or RESULTS).expanduser() / f"{name}.json"
    try:
        taken = path.exists() and json.loads(path.read_bytes())["budget"]["name"] != budget
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{str(path)!r} is not an experiment's result. Move it, or give --out.") from None
    return path.parent / budget / path.name if taken else path


def run_experiment(lab: Lab, name: str, experiment: Experiment, path: Path) -> dict[str, Any]:
    """Write the results to `path`, and the first seed's pictures beside them."""
    prepare(lab, experiment)
    path.parent.mkdir(parents=True, exist_ok=True)
    lab.store.spent.clear()
    arms: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    curves: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    settings, strips = {}, dict[str, Image.Image]()
    work = [(seed, title) for seed in range(lab.scale.seeds) for title in experiment.arms]
    for seed, title in (bar := tqdm(work, desc=name, unit="run")):
        bar.set_postfix_str(f"{title}, seed {seed}")
        arm = experiment.arms[title]
        measured = (
            measure_arm(lab, arm, seed, experiment.race)
            if isinstance(arm, Arm)
            else measure_layout_arm(lab, arm, seed)
        )
        for metric, value in measured["scores"].items():
            arms[title][metric].append(round(value, 4))
        for metric, points in measured["curves"].items():
            curves[title][metric].append([[step, round(value, 4)] for step, value in points])
        settings[title] = measured["settings"]
        if seed == 0:
            strips["true"], strips[title] = measured["strips"]

    data = lab.data(arm.model if isinstance(arm, Arm) else "scenes")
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
    save_image(labelled(strips, zoom=2 if strips["true"].width < 560 else 1), path.with_suffix(".png"))
    # One line for each list of numbers, so that the file can be read and compared.
    text = re.sub(r"\[[^{}\"]*\]", lambda found: "".join(found[0].split()), json.dumps(result, indent=1))
    write_atomically(path, text.encode() + b"\n")
    return result
