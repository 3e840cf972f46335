"""The commands that make pictures: demo and generate."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..arguments import gather_controls, output_paths, parse_size, parse_strengths, read_graph, read_layout
from ..errors import InputError
from .options import Device, Out

OPTION_NAMES = {"control": "control, --image or --scene"}


def demo(out: Out = None, device: Device = None) -> None:
    """Draw from a real photo's edges, from two outlines and from a layout."""
    from ..course.demo import demo_sheet
    from ..images import save_image

    (path,) = output_paths(out, "demo", 1, [])
    save_image(demo_sheet(device), path)
    print(f"The picture is in {path.resolve()}")


def generate(
    model: Annotated[
        str, Option(help="A bundled model, a run folder, or with --tokenizer a released file.")
    ] = "flowers",
    prompt: Annotated[str | None, Option(help="A class, or for a text model a caption.")] = None,
    image: Annotated[Path | None, Option(help="A photo to extract the control from.")] = None,
    scene: Annotated[int | None, Option(help="A built-in scene to take the control from.")] = None,
    kind: Annotated[
        str, Option(help="The controls for --image or --scene, such as canny,lineart.")
    ] = "canny",
    control: Annotated[
        list[str] | None, Option(metavar="KIND=FILE", help="A ready-made map. Repeatable.")
    ] = None,
    depth_model: Annotated[str, Option(help="A transformers model, for --image with --kind depth.")] = "",
    labels: Annotated[str | None, Option(help="For Frido: objects, such as 'red cube, blue sphere'.")] = None,
    layout: Annotated[Path | None, Option(help="For Frido: a JSON list of [name, [x0, y0, x1, y1]].")] = None,
    graph: Annotated[Path | None, Option(help="For Frido: a JSON list of [name, relation, name].")] = None,
    size: Annotated[str | None, Option(metavar="WxH", help="Default: the control's shape.")] = None,
    strength: Annotated[
        list[str] | None, Option(metavar="[KIND=]NUMBER", help="0 ignores the control; 1 follows it.")
    ] = None,
    redraw: Annotated[Path | None, Option(help="A picture to change, where --mask is bright.")] = None,
    mask: Annotated[Path | None, Option(help="White where --redraw may change.")] = None,
    guidance: Annotated[float | None, Option(help="1 is unguided; more is bolder.")] = None,
    prompt_guidance: Annotated[float | None, Option(help="Extra guidance for the prompt alone.")] = None,
    temperature: Annotated[float | None, Option(help="Lower is smoother; 0 is greedy.")] = None,
    top_k: Annotated[int | None, Option(help="Draw from this many codes; 0 is all.")] = None,
    top_p: Annotated[float | None, Option(help="Draw from this much of the probability.")] = None,
    min_p: Annotated[float | None, Option(help="Keep guidance from choosing unlikely codes.")] = None,
    steps: Annotated[int | None, Option(help="For Frido: denoising steps for each scale.")] = None,
    eta: Annotated[float | None, Option(help="For Frido: fresh noise at each step, from 0 to 1.")] = None,
    seed: Annotated[int | None, Option(help="Picture i uses seed + i. Default: random.")] = None,
    num_images: Annotated[int, Option("--num-images", "-n", help="Saved as NAME-0, NAME-1, ...")] = 1,
    out: Out = None,
    device: Device = None,
    dtype: Annotated[str, Option(help="float32 or bfloat16.")] = "float32",
    tokenizer: Annotated[str | None, Option(help="For a released --model: such as vq_ds16_t2i.pt.")] = None,
    text_encoder: Annotated[str, Option(help="For a released --model: its T5.")] = "google/flan-t5-xl",
    grid: Annotated[int | None, Option(help="For a renamed LlamaGen file: its side in tokens.")] = None,
) -> None:
    """Make pictures from a prompt, controls, a layout or a graph."""
    from ..images import check_output_size, check_picture_count, check_size, save_image

    if not tokenizer and model.endswith((".safetensors", ".pt")):
        raise InputError("A released model needs its --tokenizer too, such as vq_ds16_t2i.pt.")
    pixels = None if size is None else (check_size if tokenizer else check_output_size)(parse_size(size))
    check_picture_count(num_images)
    maps, inputs = gather_controls(image, scene, kind, control or [], pixels, depth_model)
    paths = output_paths(out, "picture", num_images, [*inputs, *filter(None, [redraw, mask])])
    for_controlar: dict[str, Any] = dict(control=maps or None, strength=parse_strengths(strength or [], maps))
    for_controlar |= dict(temperature=temperature, top_k=top_k, top_p=top_p, min_p=min_p)
    for_controlar |= dict(prompt_guidance=prompt_guidance, redraw=redraw, mask=mask)
    for_frido: dict[str, Any] = dict(layout=layout and read_layout(layout), graph=graph and read_graph(graph))
    for_frido |= dict(labels=labels and [name.strip() for name in labels.split(",")], steps=steps, eta=eta)

    from ..loading import load  # only now, so that a wrong file is reported before torch loads
    from ..pipeline import Pipeline

    if tokenizer:
        from ..released import load_released

        pipe = load_released(model, tokenizer, next(iter(maps), None), text_encoder, dtype, device, grid)
    else:
        pipe = load(model, device, dtype)
    own, others = (for_controlar, for_frido) if isinstance(pipe, Pipeline) else (for_frido, for_controlar)
    if misplaced := [name for name, value in others.items() if value is not None]:
        method = "Frido" if others is for_frido else "ControlAR"
        option = OPTION_NAMES.get(misplaced[0], misplaced[0].replace("_", "-"))
        raise InputError(f"--{option} is for {method} models, and {model!r} is not one. Change --model.")
    pictures = pipe.generate(prompt, size=pixels, guidance=guidance, seed=seed, num_images=num_images, **own)
    for picture, path in zip(pictures, paths):
        save_image(picture, path)
        print(f"{path} ({picture.width}x{picture.height}, seed {picture.info['seed']})")
