"""The lessons' diagrams. `python tools/diagrams.py` writes them to notebooks/figures/."""

from html import escape
from pathlib import Path

CONTROL, MODEL, RESULT, PLAIN = "#fde5c8", "#d6e9f7", "#d9f0e3", "#f0f0f0"
HEAD = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {0}" width="760" height="{0}"
font-family="DejaVu Sans, Arial, sans-serif" font-size="13" text-anchor="middle">
<defs><marker id="tip" viewBox="0 0 10 10" refX="9" refY="5" markerWidth="6" markerHeight="6" orient="auto">
<path d="M0 0L10 5L0 10z" fill="#444"/></marker></defs><rect width="760" height="{0}" fill="white"/>"""


def text(x: float, y: float, words: str) -> str:
    """Centred on (x, y). A bar starts a new line."""
    lines = words.split("|")
    top = y + 4.5 - 8 * (len(lines) - 1)
    return "".join(f'<text x="{x:g}" y="{top + 16 * i:g}">{escape(s)}</text>' for i, s in enumerate(lines))


def box(x: float, y: float, words: str, fill: str = MODEL, w: float = 116, h: float = 48) -> str:
    frame = f'<rect x="{x - w / 2:g}" y="{y - h / 2:g}" width="{w:g}" height="{h:g}" rx="4" fill="{fill}"'
    return f'{frame} stroke="#777"/>{text(x, y, words)}'


def arrow(*points: float) -> str:
    path = " ".join(f"{value:g}" for value in points)
    return f'<polyline points="{path}" fill="none" stroke="#444" stroke-width="1.5" marker-end="url(#tip)"/>'


def chain(y: float, *steps: tuple[str, str], x: float = 70) -> str:
    """Boxes from left to right, 155 apart."""
    boxes = [box(x + 155 * i, y, *step) for i, step in enumerate(steps)]
    return "".join(boxes + [arrow(x + 155 * i + 58, y, x + 155 * i + 95, y) for i in range(len(steps) - 1)])


def cells(x: float, y: float, table: str, fill: str = MODEL, w: float = 46, h: float = 26) -> str:
    """Rows end at a semicolon and cells at a comma. A star marks a cell, and a dash leaves it out."""
    return "".join(
        box(x + w * c, y + h * r, cell.strip("*"), RESULT if "*" in cell else fill, w - 2, h - 2)
        for r, row in enumerate(table.split(";"))
        for c, cell in enumerate(row.split(","))
        if cell != "-"
    )


def grid(x: float, y: float, rows: int, columns: int, fill: str, side: float = 14) -> str:
    return cells(x, y, ";".join(["," * (columns - 1)] * rows), fill, side, side)


def slots(x: float, y: float, inputs: str, added: str, predicted: str) -> str:
    """What each slot reads, what is added to it, and what it predicts."""
    downs = [arrow(x + 56 * i, y + 42, x + 56 * i, y + 72) for i in range(predicted.count(",") + 1)]
    rows = [cells(x, y, inputs, MODEL, 56), cells(x, y + 28, added, CONTROL, 56)]
    return "".join([*rows, *downs, cells(x, y + 86, predicted, RESULT, 56)])


DIAGRAMS: dict[str, tuple[int, list[str]]] = {
    "00": (
        150,
        [
            chain(
                110,
                ("a photo", PLAIN),
                ("its edges:|where", CONTROL),
                ("next-token|model", MODEL),
                ("a grid of|tokens", RESULT),
                ("a new picture", RESULT),
            ),
            box(380, 30, "a prompt: what", CONTROL, h=32),
            arrow(380, 46, 380, 84),
        ],
    ),
    "01": (
        170,
        [
            chain(
                130,
                ("4 x 4 pixels:|48 numbers", PLAIN),
                ("encoder:|8 numbers", MODEL),
                ("nearest code:|one number", RESULT),
                ("decoder", MODEL),
                ("pixels again", PLAIN),
            ),
            cells(288, 50, "e0,e1,e2*,e3,...", CONTROL),
            text(380, 20, "the codebook"),
            arrow(380, 64, 380, 104),
        ],
    ),
    "02": (
        170,
        [
            cells(60, 60, "q0,q1,q2;q3,q4*,?;?,?,?"),
            text(106, 25, "the grid, row by row"),
            arrow(200, 86, 260, 86),
            text(315, 40, "slot reads"),
            text(315, 130, "and predicts"),
            cells(410, 40, "class,q0,q1,q2,q3", w=70),
            cells(410, 130, "q0,q1,q2,q3,q4*", PLAIN, 70),
            *(arrow(410 + 70 * i, 54, 682 + 3 * i, 114) for i in range(5)),
        ],
    ),
    "03": (
        190,
        [
            text(50, 60, "reads"),
            text(50, 88, "added"),
            text(50, 146, "predicts"),
            text(224, 22, "obvious: the news comes too late"),
            text(574, 22, "Eq. 4: the cell to come"),
            slots(140, 60, "class,q0,q1,q2", "-,+ C0,+ C1,+ C2", "q0,q1,q2,q3"),
            slots(490, 60, "class,q0,q1,q2", "+ C0,+ C1,+ C2,+ C3", "q0,q1,q2,q3"),
        ],
    ),
    "04": (
        190,
        [
            text(200, 22, "prefilling: 2n slots, and attention must search"),
            cells(60, 88, "C0,C1,C2", CONTROL, 56),
            cells(228, 88, "class,q0,q1", MODEL, 56),
            cells(228, 146, "q0,q1,q2", RESULT, 56),
            arrow(116, 74, 116, 52, 284, 52, 284, 73),
            *(arrow(228 + 56 * i, 102, 228 + 56 * i, 132) for i in range(3)),
            text(596, 22, "conditional decoding: n slots"),
            slots(540, 60, "class,q0,q1", "+ C0,+ C1,+ C2", "q0,q1,q2"),
        ],
    ),
    "05": (
        170,
        [
            box(70, 85, "map:|64 x 64 pixels", CONTROL),
            arrow(128, 75, 165, 45),
            arrow(128, 95, 165, 125),
            chain(40, ("convolution,|stride 4", MODEL), ("local mixing", MODEL), x=225),
            chain(130, ("resize|to 224 x 224", MODEL), ("ViT, patches|of 14", MODEL), x=225),
            arrow(438, 45, 540, 75),
            arrow(438, 125, 540, 95),
            grid(560, 50, 6, 6, CONTROL),
            text(700, 85, "16 x 16|control tokens"),
        ],
    ),
    "06": (
        190,
        [
            text(125, 22, "addition"),
            cells(80, 60, "C0,C1,C2", CONTROL),
            cells(80, 150, "x0,x1*,x2"),
            arrow(126, 74, 126, 136),
            text(380, 22, "cross-attention"),
            cells(334, 60, "C0,C1,C2", CONTROL),
            cells(334, 150, "x0,x1*,x2"),
            *(arrow(334 + 46 * i, 74, 372 + 8 * i, 136) for i in range(3)),
            text(630, 22, "LoRA"),
            box(565, 105, "W|frozen", PLAIN, 90, 90),
            text(622, 105, "+"),
            box(644, 105, "B", RESULT, 18, 90),
            box(703, 69, "A", RESULT, 90, 18),
        ],
    ),
    "07": (
        170,
        [
            chain(40, ("depth map", CONTROL), ("encoder", MODEL)),
            chain(130, ("edge map", CONTROL), ("encoder", MODEL)),
            arrow(283, 45, 320, 75),
            arrow(283, 125, 320, 95),
            chain(
                85,
                ("weighted|mean", MODEL),
                ("project, times|strength", MODEL),
                ("add to|each slot", RESULT),
                x=380,
            ),
        ],
    ),
    "08": (
        170,
        [
            grid(30, 70, 3, 9, CONTROL),
            arrow(165, 84, 200, 84),
            grid(220, 70, 3, 9, RESULT),
            text(180, 25, "3 x 9 control tokens give 3 x 9 tokens"),
            grid(500, 50, 8, 3, CONTROL),
            arrow(550, 100, 590, 100),
            grid(610, 50, 8, 3, RESULT),
            text(570, 25, "and the same weights give 8 x 3"),
        ],
    ),
    "09": (
        170,
        [
            text(145, 25, "claimed row and column, on a grid of 4"),
            text(560, 25, "the ramp's greys"),
            cells(55, 65, "0 0,0 1,0 2*,0 3,1 0;1 1,1 2,1 3*,2 0,2 1;2 2,2 3,3 0*,3 1,3 2"),
            cells(468, 65, ";".join(3 * ["255,191,128*,64,0"]), CONTROL),
            text(145, 152, "one column, three different claims"),
            text(560, 152, "one column, one grey"),
        ],
    ),
    "10": (
        190,
        [
            text(170, 22, "attention keeps every slot"),
            cells(70, 70, "k0 v0,k1 v1,k2 v2,k3 v3", w=66),
            box(268, 150, "y3", RESULT, 44, 24),
            *(arrow(70 + 66 * i, 84, 252 + 6 * i, 136) for i in range(4)),
            text(570, 22, "Mamba keeps one state"),
            box(720, 150, "y3", RESULT, 44, 24),
            arrow(720, 117, 720, 136),
            *(
                box(450 + 90 * i, 105, f"S{i}", MODEL, 44, 24)
                + box(450 + 90 * i, 55, f"x{i}", PLAIN, 44, 24)
                + arrow(450 + 90 * i, 67, 450 + 90 * i, 91)
                for i in range(4)
            ),
            *(
                arrow(472 + 90 * i, 105, 516 + 90 * i, 105) + text(494 + 90 * i, 120, "fade")
                for i in range(3)
            ),
        ],
    ),
    "11": (
        190,
        [
            text(110, 22, "raster: the pass of each cell"),
            cells(50, 60, "0,1,2,3*;4,5,6,7;8,9,10,11", w=40),
            text(340, 22, "wavefront"),
            cells(280, 60, "0,1,2,3*;1,2,3*,4;2,3*,4,5", w=40),
            text(620, 22, "Jacobi: check a window"),
            text(490, 60, "guesses"),
            text(490, 100, "results"),
            cells(560, 60, "7,3,9,4", PLAIN, 40),
            cells(560, 100, "7*,3*,5*,8", PLAIN, 40),
            text(620, 150, "keep up to the first|that differs, and that one"),
        ],
    ),
    "12": (
        190,
        [
            chain(
                145,
                ("picture", PLAIN),
                ("fine features", MODEL),
                ("fuse", MODEL),
                ("16 x 16 codes", RESULT),
                ("decoder", MODEL),
            ),
            arrow(225, 121, 225, 66),
            chain(40, ("coarse features", MODEL), ("8 x 8 codes", RESULT), x=225),
            arrow(380, 64, 380, 119),
            text(425, 92, "top-down"),
            arrow(438, 40, 690, 40, 690, 119),
        ],
    ),
    "13": (
        190,
        [
            chain(40, ("8 x 8 noise", PLAIN), ("U-Net,|12 steps", MODEL), ("coarse scale", RESULT)),
            chain(
                145,
                ("16 x 16 noise", PLAIN),
                ("the same U-Net,|12 steps", MODEL),
                ("fine scale", RESULT),
                ("decoder", MODEL),
                x=225,
            ),
            arrow(380, 64, 380, 119),
            text(430, 92, "modulation"),
            arrow(438, 40, 690, 40, 690, 119),
        ],
    ),
    "14": (
        190,
        [
            box(80, 40, "red cube", CONTROL, h=30),
            box(80, 150, "blue sphere", CONTROL, h=30),
            arrow(80, 55, 80, 133),
            text(110, 95, "left of"),
            arrow(150, 95, 190, 95),
            cells(240, 69, "red cube,left of,blue sphere;subject,relation,object;id 0,-,id 1", CONTROL, 90),
            text(330, 150, "each column is summed to one token"),
            arrow(470, 95, 495, 95),
            chain(95, ("transformer", MODEL), x=555),
            arrow(613, 95, 636, 95),
            box(697, 95, "each cell|attends", RESULT),
        ],
    ),
    "15": (
        170,
        [
            chain(
                130,
                ("your folder", PLAIN),
                ("photos|and edges", CONTROL),
                ("fine-tune", MODEL),
                ("your model", RESULT),
                ("score", PLAIN),
            ),
            box(380, 62, "flowers", MODEL, h=28),
            arrow(380, 76, 380, 104),
            arrow(225, 106, 225, 30, 690, 30, 690, 104),
            text(560, 16, "one photo in ten is held out"),
        ],
    ),
    "16": (
        200,
        [
            chain(40, ("edges", PLAIN), ("control encoder", CONTROL), ("projection", CONTROL)),
            arrow(380, 64, 380, 119),
            text(400, 92, "add"),
            chain(
                145,
                ("class and|tokens so far", PLAIN),
                ("embedding", MODEL),
                ("transformer|blocks", MODEL),
                ("logits", MODEL),
                ("next token", RESULT),
            ),
            arrow(690, 169, 690, 188, 70, 188, 70, 171),
        ],
    ),
}

if __name__ == "__main__":
    folder = Path(__file__).parent.parent / "notebooks" / "figures"
    folder.mkdir(exist_ok=True)
    for name, (height, parts) in DIAGRAMS.items():
        (folder / f"{name}.svg").write_text("\n".join([HEAD.format(height), *parts, "</svg>\n"]), "utf-8")
