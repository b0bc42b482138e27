"""report.html: one file, with no script, that asks nothing of the network."""

from imagerecords.report.page.rendering import compile_templates, render

__all__ = ["compile_templates", "render"]
