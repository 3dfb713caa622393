"""The search for a model's curves and pairs."""
