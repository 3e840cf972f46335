"""What was understood of a folder: a role for every file, and a sheet of examples."""

import textwrap
from collections import Counter, defaultdict

from PIL import Image, ImageDraw, ImageFont

from ..common.images import sheet
from ..controls import visible
from .listing import suffix
from .photos import Photos

NAMED = 5  # files for each reason
UNREAD_PICTURES = {".cr2", ".cr3", ".nef", ".arw", ".dng", ".raf", ".orf", ".rw2", ".jxl", ".psd", ".svg"}


def roles(data: Photos) -> dict[str, str]:
    """By path. A role that starts with "unused" gives the reason too. A folder's path ends in a slash."""
    files, pictures = data.files, {*data.files.pictures}
    found = files.roles | {path: f"unused: {reason}" for path, reason in files.unused.items()}
    for index, record in enumerate(data.records):
        own = {record.path: "photo", record.control: "control map"}
        own |= {record.mask: "label map"} if isinstance(record.mask, str) else {}
        found |= {
            path: "unused: it or its map is unreadable" if index in data.broken else role
            for path, role in own.items()
            if path
        }
    for path in (path for path in files.paths if path not in found):
        if path in pictures:
            found[path] = "unused: no row, annotation or map goes with it"
        elif suffix(path) in UNREAD_PICTURES:
            found[path] = "unused: this picture format is not read, so export it as JPEG"
        else:
            found[path] = f"unused: it is no part of the {data.format} format"
    return found


def unused(data: Photos) -> list[str]:
    """One line for each reason."""
    paths = defaultdict(list)
    for path, role in roles(data).items():
        if role.startswith("unused"):
            paths[role.removeprefix("unused: ")].append(path)
    return [
        f"{len(names):,} unused, as {reason}: "
        + ", ".join([*map(repr, sorted(names)[:NAMED]), *["..."] * (len(names) > NAMED)])
        for reason, names in paths.items()
    ]


def report(data: Photos) -> str:
    counts = Counter(role.partition(":")[0] for role in roles(data).values())
    lines = [data.summary(), "", *(f"{count:>9,}  {role}" for role, count in counts.most_common())]
    train, held_out = (Counter(data.names[i] for i in side) for side in (data.train, data.held_out))
    lines += ["", f"{'train':>9}{'held out':>10}  class"]
    lines += [f"{train[name]:>9,}{held_out[name]:>10,}  {name}" for name in data.classes]
    return "\n".join([*lines, "", *unused(data)]).rstrip()


def example_sheet(data: Photos, count: int = 8, side: int = 160) -> Image.Image:
    """Photos as training sees them, with their boxes, above their maps and their captions."""
    kind, font, columns = "seg" if data.masked else "canny", ImageFont.load_default(13), []
    for example in data.examples(data.train[:count], (side, side)):
        photo, words = example.image.copy(), Image.new("RGB", (side, 70), "white")
        for _, box in example.layout():
            ImageDraw.Draw(photo).rectangle([side * x for x in box], outline="yellow", width=2)
        ImageDraw.Draw(words).multiline_text((2, 2), textwrap.fill(example.caption[:100], 24), "black", font)
        columns.append([photo, visible(example.control(kind), kind), words])
    return sheet(list(zip(*columns)), gap=4)
