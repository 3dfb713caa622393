"""The call that opens a saved model."""

from typing import cast

from glmstats.core.storage import Location
from glmstats.models.class_repair import ClassRepair
from glmstats.models.model import Model
from glmstats.models.saving import reading


def load(path: Location) -> Model:
    """Read a model that ``save`` wrote. It predicts exactly as the fit did.

    A repair of many classes is no ``Model``, and has only ``predict``, ``save`` and ``notes``.

    The file is only data: its formula and terms pass the same allow-list as any other formula.

    Examples
    --------
    >>> import glmstats as gs, tempfile
    >>> fit = gs.ols("y ~ x", {"x": [0, 1, 2], "y": [1, 3, 8]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/model.json")
    ...     gs.load(f"{folder}/model.json").predict({"x": [4]}).round(6).tolist()
    [14.5]
    """
    saved = reading.read(path)
    if isinstance(saved, reading.SavedClasses):
        by_class = {name: Model(**parts.as_arguments()) for name, parts in saved.by_class.items()}
        return cast("Model", ClassRepair(by_class, saved.columns))
    return Model(**saved.as_arguments())
