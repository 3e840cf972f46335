"""Runs the code cells of the named lessons on the device of simulated.py, all in one process to save time."""

import json
import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import simulated
from PIL import Image

from minicontrolar.pipeline import controlar, frido

# The simulation is slow, and on_simulated_device.py covers `generate`. Here the cells' own code is on trial.
controlar.fast_sample = lambda model, labels, control, grid, *_: labels.new_zeros(len(labels), *grid)
frido.FridoPipeline.generate_batch = lambda pipe, tokens, size, *_: [Image.new("RGB", size)] * len(tokens)
plt.switch_backend("agg")
plt.show = lambda: plt.close("all")
os.environ["MINICONTROLAR_BUDGET"] = "smoke"
for path in map(Path, sys.argv[1:]):
    names = {"__name__": "__main__"}
    simulated.waits.clear()
    for number, cell in enumerate(json.loads(path.read_bytes())["cells"]):
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and not source.startswith("interact("):  # it repeats the cell before
            exec(compile(source, f"{path.name}, cell {number}", "exec"), names)
    assert simulated.waits, f"{path.name} never used the device"
