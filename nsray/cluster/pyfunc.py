"""The loader for `mlflow.pyfunc.load_model`. Each registered `MLmodel` file names this module."""

from dataclasses import dataclass
from typing import Any

from nsray.errors import InputError
from nsray.models.base import Model
from nsray.models.registry import load_model
from nsray.models.scoring import TextSource, score_input


@dataclass(frozen=True)
class FrameScorer:
    """An MLflow pyfunc model that scores a data frame.

    Attributes
    ----------
    model : Model
    """

    model: Model

    def predict(self, frame: Any, params: None = None) -> dict[str, Any]:
        """Score the rows of a stars file.

        Parameters
        ----------
        frame : pandas.DataFrame
            One row for each observation, with the columns of a stars file.
        params : None
            Unused; part of MLflow's interface.

        Returns
        -------
        dict
            The output of ``nsray score --json``, and the reader's `notes`.

        Raises
        ------
        InputError
            If `frame` is not a data frame, or its rows are invalid.
        """
        if not hasattr(frame, "to_csv"):
            raise InputError("Give the stars as a data frame, with the columns of a stars file.")
        text = frame.to_csv(index=frame.index.name is not None)  # A named index is a column.
        result, model_input = score_input(self.model, TextSource(text))
        return result.as_json() | {"notes": model_input.notes}


def _load_pyfunc(model_directory: str) -> FrameScorer:
    return FrameScorer(load_model(model_directory))
