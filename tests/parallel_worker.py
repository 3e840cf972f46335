"""One of the two processes that test_parallel.py starts."""

import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from helpers import new_task

from minicontrolar import cli
from minicontrolar.common.tensor_files import write_tensors
from minicontrolar.training import Budget, loop, parallel, train

out = Path(sys.argv[1])
with parallel.joined("cpu"):
    for name in ("generator", "tokenizer"):
        whole, resumed = new_task(name), new_task(name, seed=1)
        list(train(whole, Budget(4), reports=1))
        next(train(new_task(name), Budget(4), out / name, reports=2))
        parallel.check_same_step(0, whole.device)  # wait until the checkpoint is written
        list(train(resumed, Budget(4), out / name, reports=2))
        for run, task in {"whole": whole, "resumed": resumed}.items():
            write_tensors(out / f"{name}-{run}-{parallel.rank()}", task.networks.state_dict())
    with patch.object(loop, "mixed_precision", nullcontext):
        list(train(exact := new_task("generator"), Budget(4), reports=1))
    write_tensors(out / f"fp32-{parallel.rank()}", exact.networks.state_dict())
    sys.argv[1:] = (
        f"train scenes --recipe scenes-tiny --minutes 0.005 --device cpu --out {out / 'run'}".split()
    )
    cli.main()
