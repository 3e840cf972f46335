"""Everything that needs a GPU, in pieces of under ten minutes. Run it again until it says that all is done.

Each piece leaves its output in out/gpu/NAME.txt. One that runs out of time is stopped, and the next call
goes on with it: the benchmark from its last row, and training and experiments from their last checkpoint.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
SECONDS = 560


def pieces(out: Path) -> dict[str, list[str]]:
    """Arguments for Python, by name."""
    parts = [
        f"--part={part}" for part in ("decoding", "large", "flowers", "frido", "scale", "startup", "training")
    ]
    model = out / "scenes"
    larger = ["--recipe=scenes", "--set=width=256", "--set=depth=8", "--set=lr=0.003", f"--out={model}"]
    work = {
        "tests": ["-m", "pytest", "-m", "gpu", "tests"],
        "benchmark": ["-m", "minicontrolar", "bench", *parts, f"--out={out / 'benchmark.json'}"],
        "training": ["-m", "minicontrolar", "train", "scenes", *larger],
        "scores": ["-m", "minicontrolar", "evaluate", f"--model={model}", "--data=scenes", "--no-realism"],
    }
    execute = ["-m", "nbconvert", "--execute", "--to=notebook", f"--output-dir={out}"]
    work |= {lesson.stem: [*execute, str(lesson)] for lesson in sorted(ROOT.glob("notebooks/*.ipynb"))}
    experiment = [
        "-m",
        "minicontrolar",
        "experiment",
        "--budget=gpu",
        f"--out={out}",
        f"--runs={out / 'runs'}",
    ]
    names = [path.stem for path in sorted(ROOT.glob("data/results/*.json")) if "photos" not in path.stem]
    return work | {name: [*experiment, name] for name in names}


def run_pieces(work: dict[str, list[str]], out: Path, seconds: float) -> int:
    """0 when all is done, 1 if something failed, and 3 if there is more to do."""
    out.mkdir(parents=True, exist_ok=True)
    deadline, failed = time.monotonic() + seconds, []
    # What has failed comes last, or it would use up the time of every call.
    for name, words in sorted(work.items(), key=lambda piece: (out / f"{piece[0]}.failed.txt").exists()):
        result, unfinished, failure = (out / f"{name}{state}.txt" for state in ("", ".unfinished", ".failed"))
        if result.exists():
            continue
        print(name, flush=True)
        with unfinished.open("w") as log:
            try:
                left = deadline - time.monotonic()
                ended = subprocess.run(
                    [sys.executable, *words], cwd=ROOT, stdout=log, stderr=log, timeout=left
                )
            except subprocess.TimeoutExpired:
                print("Out of time. Run this again to go on.")
                return 3
        if ended.returncode:
            failed.append(str(unfinished.replace(failure)))
        else:
            failure.unlink(missing_ok=True)
            unfinished.replace(result)
    print(f"Failed: see {', '.join(failed)}" if failed else f"All is done. The results are in {out}")
    return int(bool(failed))


if __name__ == "__main__":
    import torch

    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device on this machine.")
    os.environ["MINICONTROLAR_BUDGET"] = "gpu"
    folder = Path(sys.argv[1] if sys.argv[1:] else ROOT / "out" / "gpu").resolve()
    sys.exit(run_pieces(pieces(folder), folder, SECONDS))
