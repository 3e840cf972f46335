"""Decoding, beside `transformers` generate on a Llama of the same size with two rows a picture."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F

from ..backbones.transformer import hidden_width
from ..controls import extract_control
from ..course.demo import example_photo
from ..loading import load
from ..model import Generator, GeneratorConfig
from ..orders import ORDERS
from ..pretrained import import_transformers
from ..sampling import Sampling, sample
from .measure import Rows, Work, bandwidth, dtype_for, flops, peak_memory, seconds


@dataclass(frozen=True)
class Shape:
    width: int
    depth: int
    heads: int
    codes: int


SHAPES = {
    "bundled": Shape(192, 5, 3, 4096),
    "LlamaGen-B": Shape(768, 12, 12, 16384),
    "beside flowers": Shape(256, 6, 4, 4096),
}


def ours(shape: Shape, order: str, side: int, b: int, device: torch.device) -> Work:
    """Guided sampling from random weights, with a control map of its own for each picture."""
    config = GeneratorConfig(shape.width, shape.depth, shape.heads, order)
    model = Generator(config, F.normalize(torch.randn(shape.codes, 8)), 4, 5).eval().to(device)
    torch.nn.init.normal_(model.head.weight, std=0.02)
    labels, maps = torch.zeros(b, dtype=torch.long), torch.rand(b, 1, 4 * side, 4 * side)
    inputs = labels.to(device), maps.to(device), (side, side), range(b), Sampling(guidance=2)
    return partial(sample, model, *inputs, dtype=dtype_for(device))


def flowers(side: int, b: int, device: torch.device) -> Work:
    pipe, edges = (
        load("flowers", device, dtype_for(device)),
        extract_control(example_photo(), "canny", (side, side)),
    )
    return partial(pipe.generate, "daisy", {"canny": edges}, (side, side), seed=0, num_images=b)


def best(work: Work, device: torch.device, repeats: int) -> float:
    """The first run warms up. On CUDA the second records the graphs, and later ones replay them."""
    return min(seconds(work, device) for _ in range(repeats + 1 + (device.type == "cuda")))


def peer_seconds(shape: Shape, tokens: int, b: int, device: torch.device, repeats: int) -> float:
    """Its best over both kinds of cache. It samples as we do, but has no control and combines no logits."""
    library = import_transformers()
    config = library.LlamaConfig(
        vocab_size=shape.codes,
        hidden_size=shape.width,
        intermediate_size=hidden_width(shape.width),
        num_hidden_layers=shape.depth,
        num_attention_heads=shape.heads,
        eos_token_id=None,  # so that no row stops early
    )
    model = library.AutoModelForCausalLM.from_config(config, dtype=dtype_for(device)).eval().to(device)
    start = torch.ones(2 * b, 1, dtype=torch.long, device=device)

    @torch.inference_mode()
    def timed(cache: str, count: int = tokens) -> float:
        options = {"do_sample": True, "top_k": 0, "cache_implementation": cache, "disable_compile": True}
        return seconds(lambda: model.generate(start, max_new_tokens=count, **options), device)

    timed("dynamic", 8), timed("static", 8)
    time, cache = min((timed(cache), cache) for cache in ("dynamic", "static"))
    return min([time, *(timed(cache) for _ in range(repeats - 1))])


def limit(shape: Shape, order: str, side: int, b: int, device: torch.device) -> tuple[float, str]:
    """The least time in which the blocks and the head could run, and what mostly sets it."""
    d, size = shape.width, dtype_for(device).itemsize
    blocks, head = shape.depth * d * (4 * d + 3 * hidden_width(d)), shape.codes * d
    kept = 2 * b * shape.depth * 2 * d  # keys and values of one slot, in both rows of every picture
    speed = bandwidth(size * (blocks + head + kept * side**2 // 2), device)
    times = {"memory": 0.0, "arithmetic": 0.0}
    for slots in ORDERS[order](side, side).passes():
        reading = size * (blocks + head + kept * slots.stop) / speed
        products = (
            2 * (slots.stop - slots.start) * (2 * b * blocks + b * head + kept * slots.stop) / flops(device)
        )
        times["memory" if reading > products else "arithmetic"] += max(reading, products)
    return sum(times.values()), max(times, key=times.__getitem__)


def beside_peer(name: str, side: int, b: int, device: torch.device, repeats: int) -> Rows:
    shape, rows = SHAPES[name], []
    peer = peer_seconds(shape, side**2, b, device, repeats)
    for order in ORDERS:
        prepare = partial(ours, shape, order, side, b, device)
        time, (least, cause) = best(prepare(), device, repeats), limit(shape, order, side, b, device)
        row: dict[str, object] = {"Size": name, "Tokens": side**2, "Pictures": b, "Order": order}
        row |= compared(time, peer) | {
            "Limit": f"{least:.3g} s, {cause}",
            "Ours / limit": f"{time / least:.1f}",
        }
        rows.append(row | {"Peak memory": peak_memory(prepare, device)})
    return rows


def compared(time: float, peer: float) -> dict[str, object]:
    return {"Ours": f"{time:.3g} s", "Peer": f"{peer:.3g} s", "Speed-up": f"{peer / time:.1f}x"}


def whole_call(b: int, device: torch.device, repeats: int) -> Rows:
    peer = peer_seconds(SHAPES["beside flowers"], 256, b, device, repeats)
    return [
        {"`flowers`, 64x64: pictures": b, **compared(best(flowers(64, b, device), device, repeats), peer)}
    ]


def at_scale(side: int, b: int, device: torch.device, repeats: int) -> Rows:
    prepare = partial(flowers, side, b, device)
    time, memory = best(prepare(), device, repeats - 1), peak_memory(prepare, device)
    return [
        {"`flowers`: size": f"{side}x{side}", "Pictures": b, "Time": f"{time:.3g} s", "Peak memory": memory}
    ]
