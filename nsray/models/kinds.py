"""The registry of model kinds. A kind is a subpackage, whose modules are imported on demand.

Each subpackage has these modules, so that scoring loads neither a framework nor Matplotlib:

============  ==================================================================================
``model``     ``MODEL_CLASS``, a `Model` that takes the card, the graph and the calibration arrays
``recipe``    ``RECIPE_CLASS``, a `BaseRecipe` whose ``kind`` is the subpackage's name
``training``  ``train_network(recipe, datasets, session)`` and ``save_model(network, recipe, ...)``
``metrics``   ``compute_metrics(model, datasets, report)``, and ``read_reference_inputs()`` if the
              evaluation reads shipped data or models, whose values then enter its fingerprint
``report``    ``add_sections(page, results)``, its part of a study's report
``figure``    ``build_figure(model, stars)``, for ``nsray score --plot``
============  ==================================================================================
"""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

ModuleName = Literal["model", "recipe", "training", "metrics", "report", "figure"]


@dataclass(frozen=True)
class ModelKind:
    """A registry entry.

    Attributes
    ----------
    name : str
        The name of the subpackage, and the ``kind`` in recipes and cards.
    stage_versions : dict of str to int
        The versions of its training, saving (export, calibration and card) and evaluation. They
        follow the rules of `nsray.io.stored.stage_versions`.
    loss_label : str
        The axis label of its loss curves in a study's report.
    loss_caption : str, optional
        A sentence for the caption of those curves.
    """

    name: str
    stage_versions: dict[str, int]
    loss_label: str
    loss_caption: str = ""

    def import_module(self, module_name: ModuleName) -> ModuleType:
        """Import one module of the subpackage.

        Parameters
        ----------
        module_name : {"model", "recipe", "training", "metrics", "report", "figure"}

        Returns
        -------
        module
        """
        return importlib.import_module(f"nsray.models.{self.name}.{module_name}")


# In the order of their sections in a study's report
MODEL_KINDS = {
    kind.name: kind
    for kind in (
        ModelKind("flow", {"training": 1, "saving": 1, "evaluation": 1}, "Negative log-likelihood"),
        ModelKind("third_family", {"training": 1, "saving": 1, "evaluation": 1}, "Cross-entropy"),
        ModelKind(
            "sound_speed",
            {"training": 1, "saving": 1, "evaluation": 1},
            "Mean squared log error",
            "Compare Figure 4 of Chatterjee et al.",
        ),
        ModelKind(
            "posterior",
            {"training": 1, "saving": 1, "evaluation": 1},
            "Negative log-likelihood, weighted",
        ),
    )
}
