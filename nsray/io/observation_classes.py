"""The registries of observation classes, with every built-in class imported and so registered."""

import nsray.io.chiral_bands
import nsray.observations.constraints
import nsray.observations.gaussians
import nsray.observations.likelihood_grids
import nsray.observations.measured_stars
import nsray.observations.mergers.likelihood
import nsray.observations.pqcd  # noqa: F401
from nsray.observations.base import CLASSES_BY_COLUMNS, CLASSES_BY_RECORD_TYPE

__all__ = ["CLASSES_BY_COLUMNS", "CLASSES_BY_RECORD_TYPE"]
