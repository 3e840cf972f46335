"""The commands that make pictures: demo and generate."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ..common.errors import InputError
from .arguments import gather_controls, parse_size, parse_strengths, read_graph, read_layout
from .options import Device, Out, Plugins, check_options, with_settings


def demo(out: Out = None, device: Device = None) -> None:
    """Draw from a real photo's edges, from two drawings and from a layout."""
    from ..common.outputs import output_paths, save_output
    from ..course.demo import demo_sheet

    (path,) = output_paths(out)
    print(f"The picture is in {save_output(demo_sheet(device), path, 'demo').resolve()}")


@with_settings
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
    seed: Annotated[int | None, Option(help="Picture i uses seed + i. Default: random.")] = None,
    num_images: Annotated[int, Option("--num-images", "-n", help="Saved as NAME-0, NAME-1, ...")] = 1,
    out: Out = None,
    device: Device = None,
    dtype: Annotated[str | None, Option(help="float32 or bfloat16. Default: as the model suits.")] = None,
    tokenizer: Annotated[str | None, Option(help="For a released --model: such as vq_ds16_t2i.pt.")] = None,
    text_encoder: Annotated[str, Option(help="For a released --model: its T5.")] = "google/flan-t5-xl",
    grid: Annotated[int | None, Option(help="For a renamed LlamaGen file: its side in tokens.")] = None,
    plugins: Plugins = None,
    **settings: Any,
) -> None:
    """Make pictures from a prompt, controls, a layout or a graph."""
    from ..common.images import check_output_size, check_picture_count, check_size
    from ..common.outputs import output_paths, save_output

    if not tokenizer and model.endswith((".safetensors", ".pt")):
        raise InputError("A released model needs its --tokenizer too, such as vq_ds16_t2i.pt.")
    pixels = None if size is None else (check_size if tokenizer else check_output_size)(parse_size(size))
    check_picture_count(num_images)
    maps, inputs = gather_controls(image, scene, kind, control or [], pixels, depth_model, device)
    paths = output_paths(out, num_images, [*inputs, *filter(None, [redraw, mask])])
    settings |= dict(
        control=maps or None, strength=parse_strengths(strength or [], maps), redraw=redraw, mask=mask
    )
    settings |= dict(layout=layout and read_layout(layout), graph=graph and read_graph(graph))
    settings |= dict(labels=labels and [name.strip() for name in labels.split(",")])

    from ..pipeline import load  # only now, so that a wrong file is reported before torch loads

    if tokenizer:
        from ..released import load_released

        pipe = load_released(model, tokenizer, next(iter(maps), None), text_encoder, dtype, device, grid)
    else:
        pipe = load(model, device, dtype)
    pictures = pipe.generate(
        prompt, size=pixels, seed=seed, num_images=num_images, **check_options(pipe, settings)
    )
    for picture, path in zip(pictures, paths):
        saved = save_output(picture, path, "picture")
        print(f"{saved} ({picture.width}x{picture.height}, seed {picture.info['seed']})")
