"""Sphinx's settings. The build needs no network."""

import sklearn_probreg

project = "sklearn_probreg"
copyright = "The sklearn_probreg developers"
release = sklearn_probreg.__version__

extensions = [
    "numpydoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.doctest",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "examples"]
html_theme = "furo"
html_title = project

autodoc_typehints = "none"
# Its page would clash with that of Summary, where file names ignore case.
autosummary_filename_map = {"sklearn_probreg.summary": "sklearn_probreg.summary_function"}
numpydoc_show_class_members = False

doctest_global_setup = "import matplotlib; matplotlib.use('Agg')"

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "capture_repr": (),
}
