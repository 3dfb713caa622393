"""How well a model fits its own rows."""
