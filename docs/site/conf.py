"""Sphinx settings for `python start.py site`. Every page is a README, a doc or a stored notebook, as it stands."""

import shutil
from pathlib import Path

from sphinx.application import Sphinx

project = html_title = "Loop Lab"
extensions = ["myst_nb"]
root_doc = "README"
include_patterns = ["README*.md", "CHANGELOG.md", "docs/*.md", "notebooks/*.ipynb"]

html_theme = "furo"
html_show_copyright = html_copy_source = False
html_static_path = ["outputs.css"]
html_css_files = ["outputs.css"]
highlight_language = "text"
myst_heading_anchors = 3
myst_enable_extensions: list[str] = []  # No maths, so no MathJax from another host.
nb_execution_mode = "off"
nb_ipywidgets_js: dict[str, str] = {}
suppress_warnings = ["misc.highlighting_failure"]

NAVIGATION = {
    "Lessons": ["notebooks/s0*", "notebooks/s1*"],
    "Going further": ["notebooks/s2*"],
    "Manual": ["docs/*", "CHANGELOG", "README.*"],
}


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    if name == root_doc:
        for caption, patterns in NAVIGATION.items():
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", ":glob:", f":caption: {caption}", *patterns, "```\n"])


def add_index(app: Sphinx, error: Exception | None) -> None:
    if not error:
        shutil.copy(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("build-finished", add_index)
