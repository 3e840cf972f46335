"""Time to a given held-out loss: our training beside the paper's recipe, on the same network and batches."""

import torch

from ...datasets import Scenes
from ...pipeline.loading import load
from ...recipes import RECIPES
from ...training import train_step
from ...training.batches import batches
from .measure import Rows, seconds

STEPS = 900
RATES = (1e-3, 3e-3, 1e-2)
SHARES = (1 / 5, 1 / 4, 1 / 3, 1 / 2, 1)  # of STEPS, tried in turn until ours reaches the loss


def timed_run(steps: int, adamw: float | None, device: torch.device) -> tuple[float, float]:
    """The held-out loss and the seconds taken. `adamw` is a constant rate for the paper's optimiser."""
    recipe = RECIPES["scenes-tiny"].changed(["drop_control=0.1"])
    task = recipe.new_task(Scenes(), load("scenes-tiny").tokenizer, device=device)
    model, feed = task.generator, batches(task, seed=0)
    if adamw:
        matrices, others = ([w for w in model.parameters() if (w.ndim > 1) == wide] for wide in (True, False))
        groups = [{"params": matrices, "weight_decay": 0.05}, {"params": others, "weight_decay": 0.0}]
        task.optimizers = [torch.optim.AdamW(groups, adamw, betas=(0.9, 0.95))]
    time = seconds(
        lambda: [train_step(task, next(feed), i, 0 if adamw else i / steps) for i in range(steps)], device
    )
    return task.held_out_loss(), time


def time_to_loss(device: torch.device, repeats: int) -> Rows:
    runs = {(f"AdamW at {rate:g}", STEPS): timed_run(STEPS, rate, device) for rate in RATES}
    target, its_time = min(runs.values())
    for share in SHARES:
        steps = max(1, round(share * STEPS))
        runs["ours", steps] = timed_run(steps, None, device)
        if runs["ours", steps][0] <= target:
            break
    return [
        {"Recipe": name, "Steps": steps, "Held-out loss": f"{loss:.3f}", "Time": f"{time:.0f} s"}
        | {"Speed-up": f"{its_time / time:.1f}x" if loss <= target else "loss not reached"}
        for (name, steps), (loss, time) in runs.items()
    ]
