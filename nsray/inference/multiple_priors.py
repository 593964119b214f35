"""Uniform access to a single posterior or to the posteriors of several priors."""

from collections.abc import Mapping

from nsray.eos.priors.registry import get_prior_name
from nsray.errors import InputError
from nsray.inference.results import Posterior

Posteriors = Posterior | Mapping[str, Posterior | InputError]  # As `infer_each` returns them


def index_by_prior(posteriors: Posteriors) -> dict[str, Posterior]:
    """Index posteriors by the name of their prior.

    Parameters
    ----------
    posteriors : Posterior or mapping of str to Posterior or InputError
        The result of `infer` or `infer_each`.

    Returns
    -------
    dict of str to Posterior
        Without the priors that failed.

    Raises
    ------
    InputError
        If there is no posterior.
    """
    if isinstance(posteriors, Posterior):
        return {get_prior_name(posteriors.settings.prior): posteriors}
    results = posteriors if isinstance(posteriors, Mapping) else {}
    successful = {name: result for name, result in results.items() if isinstance(result, Posterior)}
    if not successful:
        raise InputError("Give a posterior, or {name: posterior} for several priors.")
    return successful
