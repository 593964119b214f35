"""The method paragraph of a posterior, and the BibTeX entries that it cites."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

from nsray.inference.multiple_priors import Posteriors, index_by_prior
from nsray.inference.results import Posterior
from nsray.observations.base import Observation
from nsray.observations.intervals import DEFAULT_CREDIBLE_LEVEL, check_level
from nsray.observations.mergers.likelihood import MeasuredMerger, Merger
from nsray.references import Reference
from nsray.reports.escaping import escape_latex
from nsray.reports.paper import references

_MAX_LISTED_OBSERVATIONS = 20
_POPULATION_CORRECTION_THRESHOLD = 0.2  # In ln L, within the credible interval of M_max


class _Clause(NamedTuple):
    text: str
    citations: Sequence[Reference] = ()
    terminator: str = "."


class Method(NamedTuple):
    """A method paragraph.

    Attributes
    ----------
    text : str
        The paragraph as plain text.
    latex : str
        The paragraph as LaTeX, which cites the keys of `bibtex`.
    bibtex : str
        BibTeX entries of every cited paper.
    """

    text: str
    latex: str
    bibtex: str


def describe_method(posteriors: Posteriors, level: float = DEFAULT_CREDIBLE_LEVEL) -> Method:
    """Describe the data, the priors and the sampling of an inference.

    Parameters
    ----------
    posteriors : Posterior or mapping of str to Posterior or InputError
        One posterior, or one per prior name as `infer_each` returns them.
    level : float, default 0.9
        Credible level, between 0 and 1.

    Returns
    -------
    Method
        The paragraph as text and as LaTeX, and its BibTeX. Data and sampling are those of the first
        posterior.

    Raises
    ------
    InputError
        If `posteriors` holds no posterior, or `level` is not between 0 and 1.
    """
    check_level(level)
    primary, *others = index_by_prior(posteriors).values()
    prior, *assumptions = primary.settings.describe()
    citations = primary.settings.prior.references
    clauses = [*_describe_observations(primary.observations), _Clause(prior, citations)]
    if citations:
        clauses.append(_Clause("The crust is a fit to the BPS table", [references.CRUST]))
    for assumption in assumptions:
        citations = (references.TRANSITION,) if "first-order" in assumption else ()
        clauses.append(_Clause(assumption, citations))
    clauses += _describe_sampling(primary, level)
    if others:
        clauses.append(_Clause("The analysis was repeated with other priors on matter"))
        priors = [posterior.settings.prior for posterior in others]
        clauses += [
            _Clause(f"({number}) {other_prior.describe()}", other_prior.references)
            for number, other_prior in enumerate(priors, 1)
        ]
    text_parts, latex_parts = [], []
    for phrase, papers, terminator in clauses:
        phrase, labels = phrase.removesuffix("."), "; ".join(paper.label for paper in papers)
        keys = ",".join(paper.key for paper in papers)
        text_parts.append(phrase + (f" [{labels}]" if papers else "") + terminator)
        latex_parts.append(
            escape_latex(phrase) + (rf"~\cite{{{keys}}}" if papers else "") + terminator
        )
    entries = {
        paper.key: paper.format_bibtex() + "\n" for clause in clauses for paper in clause.citations
    }
    return Method(" ".join(text_parts), "\n".join(latex_parts) + "\n", "\n".join(entries.values()))


def _describe_observations(observations: Sequence[Observation]) -> list[_Clause]:
    groups = [(observation.name, [observation]) for observation in observations]
    if len(groups) > _MAX_LISTED_OBSERVATIONS:
        groups = [
            (
                f"{count} of the kind {kind}",
                [observation for observation in observations if observation.kind == kind],
            )
            for kind, count in Counter(observation.kind for observation in observations).items()
        ]
    count_text = "1 observation" if len(observations) == 1 else f"{len(observations)} observations"
    opening = f"We inferred the equation of state with nsray {version('nsray')} from {count_text}"
    terminators = [","] * (len(groups) - 2) + [" and", "."][-len(groups) :]
    return [_Clause(opening, terminator=":")] + [
        _Clause(name, references.collect_observation_references(members), terminator)
        for (name, members), terminator in zip(groups, terminators, strict=True)
    ]


def _describe_sampling(posterior: Posterior, level: float) -> list[_Clause]:
    algorithm = "Tempered adaptive importance sampling"
    if posterior.settings.prior.is_finite_set:
        algorithm = "Weighting each member of the prior by its likelihood"
    clauses = [
        _Clause(
            "The likelihood of a star or a merger is its measured density, integrated along every "
            "stable branch of non-rotating stars"
        ),
        _Clause(
            f"{algorithm} gave {posterior.effective_samples:,.0f} effective samples "
            f"(seed {posterior.seed})"
        ),
        _Clause(
            f"We quote medians and central {100 * level:g}% credible intervals"
            + (
                ", averaged over the hypotheses by their evidence"
                if len(posterior.outcomes) > 1
                else ""
            )
        ),
    ]
    correction = posterior.draws.parts[0].model.population_correction
    if (
        correction.interpolate(np.array(posterior.max_mass)).max()
        > _POPULATION_CORRECTION_THRESHOLD
    ):
        text = (
            "Many stars lie near the heaviest, so their joint bound on M_max is that of a "
            "Dirichlet-process population learnt from their masses"
        )
        clauses.append(_Clause(text))
    if any(
        isinstance(observation, Merger | MeasuredMerger) for observation in posterior.observations
    ):
        text = "Only for drawing, a merger's stars get the one radius that gives its Λ̃"
        clauses.append(_Clause(text, [references.MERGER_RADII]))
    return clauses
