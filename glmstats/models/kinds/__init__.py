"""The likelihood of each kind of model."""
