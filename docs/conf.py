"""Builds the manual and the API reference: ``sphinx-build -W docs site``."""

project = "unrisk_fast"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
autodoc_mock_imports = ["torch"]
napoleon_use_rtype = False


def setup(app):
    def is_borrowed(app, what, name, thing, skip, options):
        """scikit-learn adds these to every estimator."""
        return skip or name.endswith("_request")

    app.connect("autodoc-skip-member", is_borrowed)
