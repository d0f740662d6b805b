"""Sphinx's settings for `make docs`.

The source folder is the repository's root, so a relative link means the same on the site as in the
plain Markdown. A link to a file that is not a page, such as a pipeline, becomes a download.
"""

import inspect
import re
from importlib.metadata import version as installed_version

from sphinx.ext.napoleon import Config, NumpyDocstring

import bsp_dask

project = "bsp-dask"
release = installed_version("bsp-dask")

extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
include_patterns += ["notebooks/README.md", "pipelines/README.md"]
exclude_patterns = [".*", "out"]

myst_heading_anchors = 6
smartquotes = False  # it would turn the -- of a flag into a dash

default_role = "literal"  # docstrings put names in single backticks
# Members of public classes that only the engine uses.
INTERNAL = "UNSUPPORTED, claim, combine, covers, diagram, fold, identity, op, open, pause, plan, "
INTERNAL += "recorded, start, subtotal, total, with_ids"
# Users receive objects of these classes, and never construct them.
RECEIVED = {"Batch", "CompiledGraph", "Edges", "Groups", "Runtime", "Superstep", "Totals", "Vertex"}
autodoc_default_options = {"members": True, "undoc-members": True, "exclude-members": INTERNAL}
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
maximum_signature_line_length = 88
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_extra_path = ["index.html"]
html_copy_source = False
html_show_copyright = False


def add_navigation(app, docname, source):
    """Make the sidebar from index.md: each section, with the link that starts each of its rows.

    Sphinx warns of a page that the sidebar lacks, so every page must be listed there.
    """
    if docname != root_doc:
        return
    for section in source[0].split("\n## ")[1:]:
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        entries = "".join(f"{title} <{path}>\n" for title, path in links)
        caption = section.partition("\n")[0]
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def link_folders(app, docname, source):
    """A link to a folder leads to its README.md, as on a git host."""
    folder = (app.srcdir / docname).parent

    def to_readme(link):
        return f"]({link[1]}/README.md)" if (folder / link[1] / "README.md").is_file() else link[0]

    source[0] = re.sub(r"\]\(([\w./-]+?)/?\)", to_readme, source[0])


def list_exports(app, docname, source):
    """Fill the API page of `bsp_dask`, with a section for each package that it takes names from."""
    if docname != "docs/api/bsp_dask":
        return
    sections = {
        "Input and output": bsp_dask.io,
        "Graphs": bsp_dask.graph,
        "Algorithms": bsp_dask.algorithms,
        "Programs and runs": bsp_dask.pregel,
    }
    for title, package in sections.items():
        source[0] += f"\n{title}\n{'-' * len(title)}\n"
        for name in sorted({*package.__all__} & {*bsp_dask.__all__} - {"checks_options"}):
            value = getattr(bsp_dask, name)
            if inspect.isfunction(value):
                source[0] += f"\n.. autofunction:: {name}\n"
            elif inspect.isclass(value):
                source[0] += f"\n.. autoclass:: {name}\n"
            else:
                source[0] += f"\n.. type:: {name}\n   :canonical: {value}\n"


def convert_numpydoc(app, what, name, obj, options, lines):
    """As an extension, Napoleon would take a property's words before a colon for its type."""
    config = Config(napoleon_use_ivar=True, napoleon_use_rtype=False)
    lines[:] = NumpyDocstring(lines, config, what="function").lines()


def hide_constructor(app, what, name, obj, options, signature, returns):
    return ("", None) if what == "class" and name.rpartition(".")[2] in RECEIVED else None


def setup(app):
    app.connect("autodoc-process-signature", hide_constructor)
    app.connect("autodoc-process-docstring", convert_numpydoc)
    app.connect("source-read", list_exports)
    app.connect("source-read", link_folders)
    app.connect("source-read", add_navigation)
