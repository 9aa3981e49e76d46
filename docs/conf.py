"""Sphinx configuration."""

from importlib.metadata import version as installed_version

project = "cesme"
copyright = "2027, the cesme developers"
release = installed_version("cesme")

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "code"
autodoc_typehints = "none"
myst_heading_anchors = 4
# The notebooks are stored with their pictures; .ci/run executes them.
nb_execution_mode = "off"
html_theme = "furo"
html_title = "cesme"
html_static_path = ["_static"]
html_css_files = ["fit.css"]
