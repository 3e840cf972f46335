"""Run the given notebooks and store their outputs, leaving out what a web page cannot show."""

import os
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"

os.environ["MINICONTROLAR_BUDGET"] = "laptop"
for path in map(Path, sys.argv[1:]):
    notebook, start = nbformat.read(path, as_version=4), time.monotonic()
    NotebookClient(notebook, timeout=300, record_timing=False, coalesce_streams=True).execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
    nbformat.write(notebook, path)
    print(f"{path}: {time.monotonic() - start:.0f} s, {path.stat().st_size / 1e6:.2f} MB")
