"""Reports: one model of sections, rendered as HTML or as Markdown."""
