"""The fitting calls, the Model that predicts and is saved, and the Fit that also keeps its rows."""
