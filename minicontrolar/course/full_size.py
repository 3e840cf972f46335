"""Models of photos at the paper's sizes, which a lesson trains if it has a GPU."""

from pathlib import Path

from ..datasets import open_dataset
from ..pipeline import ControlARPipeline, load
from ..recipes import RECIPES, run_recipe

SETTINGS = {"canny": [], "ramp": ["kind=ramp", "encoder=waves", "fixed_grid=32"]}


def full_size_model(
    kind: str, photos: str = "flowers", runs: str = "runs", steps: int | None = None
) -> ControlARPipeline:
    """Train it into `runs`, or open it if that is done. The second kind reuses the first one's tokenizer."""
    folders = {name: Path(runs, f"{Path(photos).name}-256-{name}") for name in SETTINGS}
    finished = [folder for folder in folders.values() if (folder / "config.json").exists()]
    if folders[kind] in finished:
        return load(folders[kind])
    begun = (folders[kind] / "training" / "tokenizer").exists()  # then it must go on with its own
    tokenizer = load(finished[0]).tokenizer if finished and not begun else None
    recipe = RECIPES["photos-256"].changed(SETTINGS[kind]).lasting(None, steps)
    return run_recipe(recipe, open_dataset(photos, download=True), folders[kind], tokenizer)
