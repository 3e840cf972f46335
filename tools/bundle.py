"""Make a trained model a bundled one, with its matrices in 8 bits: python tools/bundle.py RUN NAME"""

import shutil
import sys
from pathlib import Path

from minicontrolar.common.tensor_files import read_tensors, to_8_bits, write_tensors
from minicontrolar.pipeline.folders import BUNDLED

run, bundled = Path(sys.argv[1]), BUNDLED / sys.argv[2]
for path in run.glob("*.safetensors"):
    tensors, metadata = read_tensors(path)
    exact = {
        name: x for name, x in tensors.items() if path.stem == "tokenizer" and not name.startswith("decoder")
    }
    rest = {name: x for name, x in tensors.items() if name not in exact}  # the tokens must stay the same
    write_tensors(bundled / path.name, exact | to_8_bits(rest), metadata)
shutil.copy(run / "config.json", bundled)
