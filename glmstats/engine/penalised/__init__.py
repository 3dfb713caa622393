"""The lasso, the ridge and the elastic net."""
