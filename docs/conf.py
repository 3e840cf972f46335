"""Sphinx settings for `make site`. The README is the front page, and lessons keep their outputs."""

from typing import Any

project = html_title = "minicontrolar"
extensions = ["myst_nb"]
html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "69%"}}  # for lines of 110 characters
html_show_copyright = False
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "notebooks/**.ipynb",
    "minicontrolar/weights/*.md",
]
exclude_patterns = ["**/.ipynb_checkpoints"]
nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

MENUS = {
    "Lessons": ["notebooks/*", "notebooks/projects/*"],
    "Manual": ["docs/*", "CHANGELOG", "minicontrolar/weights/CREDITS"],
    "Solutions": ["notebooks/solutions/*"],
}


def add_menus(app: Any, page: str, source: list[str]) -> None:
    for title, pages in MENUS.items() if page == root_doc else ():
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", ":glob:", f":caption: {title}", *pages, "```"])


def setup(app: Any) -> None:
    app.connect("source-read", add_menus)
