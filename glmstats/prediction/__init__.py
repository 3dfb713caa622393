"""How good a model's predictions are, and how to better them: calibration, validation and refining."""
