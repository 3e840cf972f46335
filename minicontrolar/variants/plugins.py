"""`minicontrolar.register`: your own control kind, fusion, encoder or backbone. See docs/add_your_own.md."""

from collections.abc import Callable
from typing import Any, TypeVar

from PIL import Image

from ..backbones import BACKBONES
from ..common.errors import InputError, look_up
from ..common.images import Size, flatten, resize
from ..controls.kinds import KINDS, SPELLINGS, Kind
from .catalogue import ENCODERS, FUSIONS

Definition = TypeVar("Definition", bound=Callable[..., Any])
TABLES: dict[str, dict[str, Any]] = {
    "control": KINDS,
    "fusion": FUSIONS,
    "encoder": ENCODERS,
    "backbone": BACKBONES,
}
REGISTERED: dict[tuple[str, str], Callable[..., Any]] = {}  # the user's definitions, by part and name


def register(part: str, name: str) -> Callable[[Definition], Definition]:
    """A decorator that makes a definition known by `name`. Running it again replaces the definition."""
    table = look_up(TABLES, part, "part")
    if not isinstance(name, str) or not name.replace("-", "_").isidentifier():
        raise InputError(f"A name is letters, digits, - and _, such as 'my-{part}', not {name!r}.")
    if (name in table or name in SPELLINGS) and (part, name) not in REGISTERED:
        raise InputError(
            f"There is a built-in {part} {name!r}, which saved models rely on. Use another name."
        )

    def add(definition: Definition) -> Definition:
        table[name] = control_kind(definition) if part == "control" else definition
        REGISTERED[part, name] = definition
        return definition

    return add


def control_kind(extract: Callable[[Image.Image], Image.Image]) -> Kind:
    """Ready-made maps are resized, and a picture's score is the RMSE of its own map."""
    example = extract(Image.radial_gradient("L").resize((48, 32)).convert("RGB"))
    if not isinstance(example, Image.Image) or example.mode not in ("L", "RGB") or example.size != (48, 32):
        raise InputError("A control's function must return a Pillow image of the photo's size, in L or RGB.")

    def read(image: Image.Image, size: Size) -> Image.Image:
        return resize(flatten(image, "black").convert(example.mode), size)

    return Kind(read, extract, "rmse", len(example.getbands()))
