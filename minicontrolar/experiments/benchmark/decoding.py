"""Decoding, beside `transformers` generate on a Llama of the same size with two rows a picture."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F

from ...backbones.transformer import hidden_width
from ...common.devices import has_bf16, quickest_dtype
from ...common.pretrained import import_transformers
from ...controls import extract_control
from ...datasets.samples import example_photo
from ...datasets.scenes import scene
from ...model import Generator, GeneratorConfig
from ...orders import ORDERS
from ...pipeline.loading import load
from ...sampling import Sampling
from ...variants.decoding import fast_sample
from ...variants.fast_linear import set_dtype, speed_up
from .measure import Rows, Work, peak_memory, seconds


@dataclass(frozen=True)
class Shape:
    width: int
    depth: int
    heads: int
    codes: int


SHAPES = {
    "bundled": Shape(192, 5, 3, 4096),
    "LlamaGen-B": Shape(768, 12, 12, 16384),
}


def ours(shape: Shape, order: str, side: int, b: int, device: torch.device) -> Work:
    """Guided sampling from random weights, with a control map of its own for each picture."""
    torch.manual_seed(0)
    config = GeneratorConfig(shape.width, shape.depth, shape.heads, order)
    model = Generator(config, F.normalize(torch.randn(shape.codes, 8)), 4, 5).eval().to(device)
    # Logits that turn on the last token, so that Jacobi's guesses fail: its worst case.
    torch.nn.init.normal_(model.embedding.weight, std=1)
    torch.nn.init.normal_(model.head.weight, std=1)
    model.code_features[2].bias.data -= model.code_features[:3](model.codebook).mean(0).data
    speed_up(model)
    set_dtype(model, quickest_dtype(device, shape.width))
    labels, maps = torch.zeros(b, dtype=torch.long, device=device), torch.rand(b, 1, 4 * side, 4 * side)

    @torch.inference_mode()
    def work() -> None:
        control = model.encode_control(maps.to(device))
        fast_sample(model, labels, control, (side, side), range(b), Sampling(guidance=2))

    return work


def flowers(side: int, b: int, device: torch.device) -> Work:
    pipe, edges = (
        load("flowers", device),
        extract_control(example_photo(), "canny", (side, side)),
    )
    return partial(pipe.generate, "daisy", {"canny": edges}, (side, side), seed=0, num_images=b)


def best(work: Work, device: torch.device, repeats: int) -> float:
    """The first run warms up. On CUDA the second records the graphs, and later ones replay them."""
    return min(seconds(work, device) for _ in range(repeats + 1 + (device.type == "cuda")))


def peer_seconds(shape: Shape, tokens: int, b: int, device: torch.device, repeats: int) -> float:
    """At its best dtype and cache. It samples as we do, but has no control and combines no logits."""
    library = import_transformers()
    config = library.LlamaConfig(
        vocab_size=shape.codes,
        hidden_size=shape.width,
        intermediate_size=hidden_width(shape.width),
        num_hidden_layers=shape.depth,
        num_attention_heads=shape.heads,
        eos_token_id=None,  # so that no row stops early
    )
    model = library.AutoModelForCausalLM.from_config(config).eval().to(device)
    start = torch.ones(2 * b, 1, dtype=torch.long, device=device)

    def timed(dtype: torch.dtype, cache: str, count: int = tokens) -> float:
        options = {"do_sample": True, "top_k": 0, "cache_implementation": cache, "disable_compile": True}
        model.to(dtype)
        with torch.inference_mode():
            return seconds(lambda: model.generate(start, max_new_tokens=count, **options), device)

    dtypes = [torch.float32, torch.bfloat16][: 1 + has_bf16(device)]
    ways = [(dtype, cache) for dtype in dtypes for cache in ("dynamic", "static")]
    times = {way: (timed(*way, 8), timed(*way))[1] for way in ways}  # the first call warms up
    quickest = min(times, key=times.__getitem__)
    return min([times[quickest], *(timed(*quickest) for _ in range(repeats - 1))])


def beside_peer(name: str, side: int, b: int, device: torch.device, repeats: int) -> Rows:
    shape, rows = SHAPES[name], []
    peer = peer_seconds(shape, side**2, b, device, repeats)
    for order in ORDERS:
        row: dict[str, object] = {"Size": name, "Tokens": side**2, "Pictures": b, "Order": order}
        rows.append(row | compared(best(ours(shape, order, side, b, device), device, repeats), peer))
    return rows


def compared(time: float, peer: float) -> dict[str, object]:
    return {"Ours": f"{time:.3g} s", "Peer": f"{peer:.3g} s", "Speed-up": f"{peer / time:.1f}x"}


def whole_call(name: str, b: int, device: torch.device, repeats: int) -> Rows:
    """A trained model through `generate`, from a map to pictures, beside a peer of its size."""
    pipe = load(name, device)
    config, kind = pipe.generator.config, pipe.kinds[0]
    photo = example_photo() if name.startswith("flowers") else scene(3).image
    prompt, control = pipe.classes[0], {kind: extract_control(photo, kind, (64, 64))}
    time = best(partial(pipe.generate, prompt, control, (64, 64), seed=0, num_images=b), device, repeats)
    shape = Shape(config.width, config.depth, config.heads, pipe.tokenizer.config.codes)
    row: dict[str, object] = {"Model, 64x64": f"`{name}`", "Order": config.order, "Pictures": b}
    return [row | compared(time, peer_seconds(shape, 256, b, device, repeats))]


def at_scale(side: int, b: int, device: torch.device, repeats: int) -> Rows:
    prepare = partial(flowers, side, b, device)
    time, memory = best(prepare(), device, repeats - 1), peak_memory(prepare, device)
    return [
        {"`flowers`: size": f"{side}x{side}", "Pictures": b, "Time": f"{time:.3g} s", "Peak memory": memory}
    ]
