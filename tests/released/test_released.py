"""The authors' files: their own outputs, a plain rendering of their equations, and files that are wrong."""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file, save_file

import minicontrolar as mc
from minicontrolar import metrics, sampling
from minicontrolar.released import imitation
from minicontrolar.released.files import locate
from minicontrolar.variants import decoding

CODES, T5 = 64, "google/flan-t5-small"


@pytest.fixture(scope="module")
def t5():
    from minicontrolar.common.pretrained import t5_encoder, t5_tokenizer

    try:
        return t5_tokenizer(T5), t5_encoder(T5, torch.device("cpu"), torch.float32)
    except mc.InputError:
        pytest.skip("T5 cannot be fetched")


@pytest.fixture(scope="module")
def vq(tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "vq.pt"
    imitation.write_random(path, imitation.tokenizer_shapes(32, CODES))
    return path


@pytest.fixture
def steps(monkeypatch):
    """The guided logits and the token of each step."""
    seen, draw = [], sampling.sample_logits

    def watched(logits, *rest):
        seen.append((logits[0, 0].clone(), tokens := draw(logits, *rest)))
        return tokens

    monkeypatch.setattr(sampling, "sample_logits", watched)
    monkeypatch.setattr(decoding, "jacobi_sample", sampling.sample)  # one step a pass
    return lambda: (torch.stack([logits for logits, _ in seen]), torch.cat([tokens[0] for _, tokens in seen]))


def test_each_step_matches_the_authors_code(real_data, t5, steps, command):
    folder = real_data / "released"
    case, wanted = json.loads((folder / "case.json").read_bytes()), load_file(folder / "expected.safetensors")
    files, size = (folder / "controlar.safetensors", folder / "vq.pt"), tuple(case["size"])
    pipe = mc.load_released(*files, kind="canny", text_encoder=T5, device="cpu")
    encoded = []
    pipe.generator.adapter.register_forward_pre_hook(lambda _, inputs: encoded.extend(inputs[0]))
    (picture,) = pipe.generate(case["prompt"], {"canny": folder / "control.png"}, size, top_k=1)
    numbers, (logits, tokens) = torch.tensor([[n for n in pipe.label(case["prompt"]) if n]]), steps()
    found = {
        "text_features": pipe.generator.text_features(numbers)[0],
        "encoder_output": encoded[0],
        "guided_logits": logits,
        "tokens": tokens,
        "decoded": pipe.tokenizer.decode(tokens.view(1, 4, 6))[0],
        "photo_tokens": pipe.encode([mc.read_image(folder / "photo.png")]).flatten(),
    }
    torch.testing.assert_close(found, wanted, atol=2e-4, rtol=1e-4)
    assert np.abs(np.asarray(picture, int) - np.asarray(Image.open(folder / "expected.png"))).max() <= 2

    words = ["--model", files[0], "--tokenizer", files[1], "--text-encoder", T5, "--prompt", case["prompt"]]
    words += [
        "--control",
        f"canny={folder / 'control.png'}",
        "--size",
        "96x64",
        "--top-k",
        1,
        "--device",
        "cpu",
    ]
    assert command("generate", *words, "-o", "a.png")[0] == 0 and np.array_equal(Image.open("a.png"), picture)


def mlp(w, name, x):
    return F.gelu(x @ w[f"{name}.fc1.weight"].T, approximate="tanh") @ w[f"{name}.fc2.weight"].T


def plain_control(w, control, nearest):
    """With the library that the authors use."""
    from transformers import Dinov2Config, Dinov2Model

    e, x = (
        len(w["adapter.model.layernorm.weight"]),
        torch.tensor(np.array(control.convert("RGB"))).movedim(2, 0)[None],
    )
    config = Dinov2Config(hidden_size=e, num_hidden_layers=2, num_attention_heads=e // 64, image_size=518)
    own = {
        name.removeprefix("adapter.model."): x for name, x in w.items() if name.startswith("adapter.model.")
    }
    dino = Dinov2Model.from_pretrained(None, config=config, state_dict=own)
    how = {} if nearest else {"mode": "bicubic", "align_corners": True}
    x = F.interpolate(x / 127.5 - 1, [side // 16 * 14 for side in x.shape[2:]], **how)
    shared = mlp(w, "condition_mlp.cap_proj", mlp(w, "adapter_mlp", dino(x).last_hidden_state[0, 1:]))
    return [mlp(w, f"condition_layers.{i}", shared) for i in range(3)]


def plain_logits(w, depth, grid, prefix, real, additions, tokens):
    """The whole padded sequence at once, with no cache and none of the package's code."""
    x, n = torch.cat([prefix, w["tok_embeddings.weight"][tokens[:-1]]]), len(prefix)
    k, speeds = torch.arange(len(tokens) - 1), 10000 ** (-torch.arange(16) / 16)
    angles = torch.cat([(k // grid)[:, None] * speeds, (k % grid)[:, None] * speeds], dim=1)
    cos, sin = (F.pad(f(angles), (0, 0, n, 0))[:, None] for f in (torch.cos, torch.sin))
    sees = (
        torch.ones(len(x), len(x)).tril().bool() & (torch.arange(len(x)) >= n - real)
        | torch.eye(len(x)).bool()
    )

    def turn(x):
        a, b = x[..., 0::2], x[..., 1::2]
        return torch.stack([a * cos - b * sin, b * cos + a * sin], dim=-1).flatten(-2)

    def norm(x, name):
        return w[f"{name}.weight"] * x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt()

    for i in range(depth):
        at = f"layers.{i}"
        if additions and i % (depth // 3) == 0:
            x[n - 1 :] += additions[i // (depth // 3)]
        q, key, v = (
            (norm(x, f"{at}.attention_norm") @ w[f"{at}.attention.wqkv.weight"].T)
            .view(len(x), 3, -1, 64)
            .unbind(1)
        )
        weights = (
            (torch.einsum("ihe,jhe->hij", turn(q), turn(key)) / 8).masked_fill(~sees, -torch.inf).softmax(-1)
        )
        x = x + torch.einsum("hij,jhe->ihe", weights, v).flatten(1) @ w[f"{at}.attention.wo.weight"].T
        u, (w1, w2, w3) = norm(x, f"{at}.ffn_norm"), (w[f"{at}.feed_forward.w{j}.weight"] for j in (1, 2, 3))
        x = x + (F.silu(u @ w1.T) * (u @ w3.T)) @ w2.T
    return (norm(x, "norm") @ w["output.weight"].T)[n - 1 :]


@pytest.mark.parametrize(
    "name, kind, depth, grid, encoder, size, strength, nearest",
    [
        ("canny_MR", "canny", 6, 48, 64, (48, 80), 0.6, True),
        ("depth_MR", "depth", 9, 48, 64, (96, 32), 1.0, False),
        ("hed", "softedge", 3, 4, 128, (80, 48), 0.3, False),
        ("seg_cocostuff", "seg", 3, 32, 64, (64, 64), 1.0, True),
        ("edge_base", "canny", 3, 32, 448, (64, 48), 0.6, False),
        ("t2i_XL_stage1_256", None, 4, 16, 0, (64, 80), 0, False),
    ],
)
@torch.no_grad()
def test_other_files_match_the_equations(
    name, kind, depth, grid, encoder, size, strength, nearest, t5, vq, tmp_path, steps
):
    shapes, path = imitation.llamagen_shapes(depth, 128, CODES, 512), tmp_path / f"{name}.safetensors"
    w = imitation.write_random(
        path, shapes | (imitation.control_shapes(128, grid, encoder, 2, CODES) if kind else {})
    )
    scene, pipe = mc.scene(3, size), mc.load_released(path, vq, text_encoder=T5, device="cpu")
    control = scene.image if kind == "seg" else kind and scene.control(kind)
    pipe.generate("A small  bird ", kind and {kind: control}, size, strength, guidance=3, seed=0)
    (logits, tokens), words = (
        steps(),
        t5[1](**t5[0]("a small bird", return_tensors="pt")).last_hidden_state[0],
    )
    additions = [strength * x for x in plain_control(w, control, nearest)] if kind else None
    prefixes = F.pad(words, (0, 0, 120 - len(words), 0)), w["cls_embedding.uncond_embedding"]
    given, blank = (
        plain_logits(w, depth, grid, mlp(w, "cls_embedding.cap_proj", prefix), len(words), added, tokens)
        for prefix, added in zip(prefixes, (additions, None))
    )
    torch.testing.assert_close(logits, blank + 3 * (given - blank), atol=3e-4, rtol=0)


@pytest.mark.parametrize("prompt", ["Golden Retriever", 207])
def test_a_class_model_from_a_training_checkpoint(prompt, vq, tmp_path, steps):
    path = tmp_path / "c2i_B_384.pt"
    w = imitation.write_random(path, imitation.llamagen_shapes(2, 64, CODES))
    torch.save({"module": w | {"freqs_cis": torch.ones(1)}, "args": argparse.Namespace(lr=1)}, path)
    pipe = mc.load_released(path, vq, device="cpu")
    assert pipe.generate(prompt, size=(90, 70), seed=0)[0].size == (90, 70) and pipe.size_for((1, 2)) == (
        384,
        384,
    )
    (logits, tokens), table = steps(), w["cls_embedding.embedding_table.weight"]
    given, blank = (plain_logits(w, 2, 24, table[[row]], 1, None, tokens) for row in (207, 1000))
    torch.testing.assert_close(logits, blank + 4 * (given - blank), atol=3e-4, rtol=0)
    with pytest.raises(mc.InputError, match="takes no control"):
        pipe.generate(207, {"canny": mc.scene().image})


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_wrong_files_are_refused_and_nothing_is_unpickled(vq, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    w = imitation.write_random(Path("c2i_256.safetensors"), imitation.llamagen_shapes(1, 64, CODES))
    torch.save({"model": w, "extra": Trap()}, "trap.pt")
    save_file(w | {"surprise": torch.ones(1)}, "more_256.safetensors")
    save_file({name: x for name, x in w.items() if "ffn_norm" not in name}, "less_256.safetensors")
    save_file(w, "mine.safetensors")
    imitation.write_random(Path("other_256.pt"), imitation.llamagen_shapes(1, 64, 2 * CODES))
    imitation.write_random(
        Path("x.pt"), imitation.llamagen_shapes(3, 64, CODES) | imitation.control_shapes(64, 4, 64, 1)
    )
    Path("cut.safetensors").write_bytes(Path("mine.safetensors").read_bytes()[:999])
    Path("vq_t2i.pt").write_bytes(vq.read_bytes())
    for files, cause in {
        ("trap.pt", vq): "could run code",
        ("more_256.safetensors", vq): "surprise is unexpected",
        ("less_256.safetensors", vq): "mlp_norm.weight is missing",
        ("mine.safetensors", vq): "Give grid",
        ("other_256.pt", vq): "numbers of codes",
        ("x.pt", vq): "which control",
        ("cut.safetensors", vq): "cut off",
        ("absent.pt", vq): "not a file",
        (vq, "mine.safetensors"): "first",
        ("c2i_256.safetensors", "vq_t2i.pt"): "other family",
    }.items():
        with pytest.raises(mc.InputError, match=cause):
            mc.load_released(*files)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    "name, repository",
    [
        ("canny_MR.safetensors", "wondervictor/ControlAR"),
        ("wondervictor/ControlAR/hed.safetensors", "wondervictor/ControlAR"),
        ("vq_ds16_t2i.pt", "peizesun/llamagen_t2i"),
        ("c2i_B_256.pt", "FoundationVision/LlamaGen"),
        ("hf://someone/theirs/a.pt", "someone/theirs"),
    ],
)
def test_hub_names(name, repository, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *parts: "/".join(parts))
    assert locate(name) == Path(repository, Path(name).name)


@pytest.mark.skipif(
    "MINICONTROLAR_RELEASED" not in os.environ, reason="set MINICONTROLAR_RELEASED to the real files"
)
def test_the_real_files_follow_their_control():
    from minicontrolar.course import example_photo

    folder = Path(os.environ["MINICONTROLAR_RELEASED"])
    pipe = mc.load_released(folder / "canny_MR.safetensors", folder / "vq_ds16_t2i.pt", dtype="bfloat16")
    photo = example_photo(square=True).resize((512, 512))
    edges = mc.extract_control(photo, "canny")
    assert metrics.psnr(pipe.decode(pipe.encode([photo]))[0], photo) > 19
    found = mc.extract_control(pipe.generate("an orange dahlia", {"canny": edges}, seed=0)[0])
    assert metrics.edge_f1(found, edges) > 1.5 * metrics.edge_f1(found, edges.rotate(90))


def test_bf16_differs_only_by_rounding(t5, vq, tmp_path, steps):
    path = tmp_path / "canny.safetensors"
    imitation.write_random(
        path, imitation.llamagen_shapes(3, 64, CODES, 512) | imitation.control_shapes(64, 4, 64, 1, CODES)
    )
    for dtype in ("float32", "bfloat16"):
        pipe = mc.load_released(path, vq, text_encoder=T5, dtype=dtype, device="cpu")
        pipe.generate("a bird", {"canny": mc.scene().control("canny")}, (16, 16), guidance=1)
    exact, rounded = steps()[0]
    assert 0 < (exact - rounded).abs().max() < 0.1 * exact.abs().max()


def test_jacobi_decoding_keeps_a_released_models_picture(t5, vq, tmp_path, monkeypatch):
    path = tmp_path / "hed.safetensors"
    imitation.write_random(
        path, imitation.llamagen_shapes(3, 64, CODES, 512) | imitation.control_shapes(64, 4, 64, 1, CODES)
    )
    pipe = mc.load_released(path, vq, text_encoder=T5, device="cpu")
    inputs = dict(
        prompt="a small bird", control={"hed": mc.scene().control("softedge")}, size=(96, 64), seed=0
    )
    quick = pipe.generate(**inputs)
    monkeypatch.setattr(decoding, "jacobi_sample", sampling.sample)
    assert pipe.generate(**inputs) == quick


def test_the_tokenizer_with_8_pixel_tokens_loads(tmp_path):
    files = tmp_path / "c2i_B_256.pt", tmp_path / "vq_ds8_c2i.pt"
    imitation.write_random(files[0], imitation.llamagen_shapes(3, 64, codes=256))
    imitation.write_random(files[1], imitation.tokenizer_shapes(32, codes=256, stride=8))
    pipe = mc.load_released(*files, device="cpu")
    (picture,) = pipe.generate("7", size=(24, 16), seed=0)
    assert picture.size == (24, 16) and pipe.encode([picture]).shape == (1, 2, 3)
