"""Run the given notebooks and store their outputs, leaving out what a web page cannot show."""

import base64
import io
import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

WIDGET = "application/vnd.jupyter.widget-view+json"


def packed(png: str) -> str:
    """Fewer bytes. Only a large figure changes its pixels, to 256 colours."""
    image, data = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    if len(png) > 120_000:
        image = image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE)
    image.save(data, "PNG", optimize=True)
    return base64.b64encode(data.getvalue()).decode()


def slide_type(cell: nbformat.NotebookNode) -> str:
    """A heading starts a slide, and the other cells lie below it. Set-up and widgets are left out."""
    if cell.cell_type == "markdown":
        return "slide" if cell.source.startswith("#") else "subslide"
    return "skip" if cell.source.startswith(("import ", "interact(", "mc.sketchpad")) else "subslide"


os.environ["MINICONTROLAR_BUDGET"] = "laptop"
for path in map(Path, sys.argv[1:]):
    notebook, start = nbformat.read(path, as_version=4), time.monotonic()
    client = NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True)
    client.comm_open_handlers.clear()  # its imitation of widgets can stall: jupyter/nbclient#312
    client.execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        cell.metadata["slideshow"] = {"slide_type": slide_type(cell)}
        if cell.cell_type == "code":
            outputs = [] if cell.source.startswith("interact(") else cell.outputs
            cell.outputs = [output for output in outputs if WIDGET not in output.get("data", {})]
            for data in (output.data for output in cell.outputs if "image/png" in output.get("data", {})):
                data["image/png"] = packed(data["image/png"])
    nbformat.write(notebook, path)
    print(f"{path}: {time.monotonic() - start:.0f} s, {path.stat().st_size / 1e6:.2f} MB")
