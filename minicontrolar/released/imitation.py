"""Files in the authors' layout, filled with random numbers: for the lesson, the tests and the benchmark."""

from pathlib import Path

import safetensors.torch
import torch

Shapes = dict[str, tuple[int, ...]]


def layers(shapes: Shapes, bias: bool = True) -> Shapes:
    weights = {f"{name}.weight": shape for name, shape in shapes.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in shapes.items() if bias}


def tokenizer_shapes(width: int = 128, codes: int = 16384, stride: int = 16) -> Shapes:
    def res(at: str, a: int, b: int) -> Shapes:
        own = {"norm1": (a,), "conv1": (b, a, 3, 3), "norm2": (b,), "conv2": (b, b, 3, 3)}
        return {
            f"{at}.{name}": x
            for name, x in (own | ({"nin_shortcut": (b, a, 1, 1)} if a != b else {})).items()
        }

    def attn(at: str, c: int) -> Shapes:
        return {f"{at}.norm": (c,)} | {f"{at}.{name}": (c, c, 1, 1) for name in ("q", "k", "v", "proj_out")}

    widths, top, z = [width * n for n in (1, 1, 2, 2, 4)[-stride.bit_length() :]], 4 * width, 2 * width
    shapes: Shapes = {"quant_conv": (8, z, 1, 1), "post_quant_conv": (z, 8, 1, 1)}
    for half, order, blocks, way, ends in (
        ("encoder", widths, 2, "down", (3, z)),
        ("decoder", widths[::-1], 3, "up", (z, 3)),
    ):
        shapes |= {
            f"{half}.conv_in": (order[0], ends[0], 3, 3),
            f"{half}.conv_out": (ends[1], order[-1], 3, 3),
        }
        shapes |= res(f"{half}.mid.0", top, top) | attn(f"{half}.mid.1", top) | res(f"{half}.mid.2", top, top)
        shapes[f"{half}.norm_out"] = (order[-1],)
        for i, (before, c) in enumerate(zip([order[0], *order], order)):
            at = f"{half}.conv_blocks.{i}"
            for j in range(blocks):
                shapes |= res(f"{at}.res.{j}", c if j else before, c) | (
                    attn(f"{at}.attn.{j}", c) if c == top else {}
                )
            shapes |= {f"{at}.{way}sample.conv": (c, c, 3, 3)} if i < len(order) - 1 else {}
    return layers(shapes) | {"quantize.embedding.weight": (codes, 8), "quantize.codebook_used": (65536,)}


def llamagen_shapes(depth: int, d: int, codes: int = 16384, text_width: int = 0) -> Shapes:
    """With `text_width` for captions, and otherwise for ImageNet's classes."""
    f = 256 * -(-(8 * d // 3) // 256)
    block = {"attention.wqkv": (3 * d, d), "attention.wo": (d, d), "attention_norm": (d,), "ffn_norm": (d,)}
    block |= {"feed_forward.w1": (f, d), "feed_forward.w3": (f, d), "feed_forward.w2": (d, f)}
    shapes: Shapes = {f"layers.{i}.{name}": x for i in range(depth) for name, x in block.items()}
    shapes |= {"tok_embeddings": (codes, d), "output": (codes, d), "norm": (d,)}
    if not text_width:
        return layers(shapes | {"cls_embedding.embedding_table": (1001, d)}, bias=False)
    shapes |= {"cls_embedding.cap_proj.fc1": (d, text_width), "cls_embedding.cap_proj.fc2": (d, d)}
    return layers(shapes, bias=False) | {"cls_embedding.uncond_embedding": (120, text_width)}


def control_shapes(d: int, grid: int, e: int = 384, depth: int = 12, codes: int = 16384) -> Shapes:
    """What ControlAR adds: DINOv2, and the chain of MLPs."""
    block: Shapes = {f"attention.attention.{name}": (e, e) for name in ("query", "key", "value")}
    block |= {
        "attention.output.dense": (e, e),
        "norm1": (e,),
        "norm2": (e,),
        "mlp.fc1": (4 * e, e),
        "mlp.fc2": (e, 4 * e),
    }
    one = layers(block) | {f"layer_scale{n}.lambda1": (e,) for n in (1, 2)}
    dino = {f"encoder.layer.{i}.{name}": x for i in range(depth) for name, x in one.items()}
    dino |= layers({"embeddings.patch_embeddings.projection": (e, 3, 14, 14), "layernorm": (e,)})
    dino |= {
        "embeddings.cls_token": (1, 1, e),
        "embeddings.mask_token": (1, e),
        "embeddings.position_embeddings": (1, 1370, e),
    }
    names = ["adapter_mlp", "condition_mlp.cap_proj", *(f"condition_layers.{i}" for i in range(3))]
    chain: Shapes = {f"{name}.fc{n}": (d, d) for name in names for n in (1, 2)}
    chain |= {"adapter_mlp.fc1": (d, e), "condition_embeddings": (codes, d)}
    unused = {"condition_mlp.uncond_embedding": (grid**2, d)}
    return {f"adapter.model.{name}": x for name, x in dino.items()} | layers(chain, bias=False) | unused


def write_random(path: Path, shapes: Shapes, dtype: torch.dtype = torch.float32) -> dict[str, torch.Tensor]:
    """Each layer keeps its input's size, so that every weight matters to the result."""
    rng, weights = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        x = torch.randn(shape, generator=rng)
        weights[name] = (x / x[0].numel() ** 0.5 if x.ndim > 1 else x / 10 + (not name.endswith("bias"))).to(
            dtype
        )
    if path.suffix == ".safetensors":
        safetensors.torch.save_file(weights, path)
    else:
        torch.save({"model": weights}, path)
    return weights
