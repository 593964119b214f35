"""The page's inference jobs: the preview, the exact result, and the fit of uploaded models."""

import hashlib
import math
from contextlib import ExitStack, suppress
from typing import Any

from nsray.eos.priors.registry import NAMED_PRIORS
from nsray.errors import InputError
from nsray.inference.checks.comparison import compare
from nsray.inference.hypotheses import Inference
from nsray.inference.posterior_sampling import infer
from nsray.inference.results import Posterior
from nsray.models.registry import load_model
from nsray.models.scoring import score_input
from nsray.service.batching import JobProgress
from nsray.service.page import charts, downloads, views
from nsray.service.page.schema import (
    COLUMNS,
    MAX_MODELS,
    ROW_QUANTITIES,
    AnalysisRequest,
    DownloadRequest,
    FitRequest,
)
from nsray.service.page.sources import InvalidCellsError, load_shipped_sources, read_sources
from nsray.service.relay import Event
from nsray.service.uploads import store_uploads

View = dict[str, Any]
_MAX_CACHED_VIEWS, _MAX_CACHED_POSTERIORS = 64, 3  # Evicted entries are reproducible by seed.


class PageJobs:
    """The page's jobs, with their models and caches. Construction runs the default inference."""

    def __init__(self) -> None:
        self.detector = load_model("third-family")
        self.network = load_model("posterior")
        self.views: dict[str, View] = {}
        self.posteriors: dict[str, Posterior] = {}
        self.default_views = {
            _compute_cache_key(AnalysisRequest()): self.compute_result(
                AnalysisRequest(), JobProgress(math.inf)
            )
        }

    def get_setup(self, *_: Any) -> View:
        """Return the shipped sources, priors, quantities and chart layouts."""
        return {
            "shipped": [
                views.describe_source(source.observation)
                for source in load_shipped_sources().values()
            ],
            "priors": {
                name: prior_class().describe() for name, prior_class in NAMED_PRIORS.items()
            },
            "quantities": {
                quantity.name: {
                    "symbol": quantity.symbol,
                    "unit": quantity.unit.text,
                    "name": quantity.title,
                    "has_error": f"{quantity.name}_error" in COLUMNS,
                }
                for quantity in ROW_QUANTITIES
            },
            "layouts": charts.build_layouts(),
            "most_models": MAX_MODELS,
        }

    def compute_preview(self, analysis: AnalysisRequest, _: JobProgress) -> View:
        """Return the cached exact view, or else one that needs no sampling.

        Parameters
        ----------
        analysis : AnalysisRequest
            The enabled sources and the settings.
        _ : JobProgress
            Unused; every job takes its progress state.

        Returns
        -------
        View
            `bad_cells` if a row is invalid. Otherwise the sources' view, with the neural posterior
            where it applies.
        """
        if cached := self.default_views.get(key := _compute_cache_key(analysis)) or self.views.get(
            key
        ):
            return cached
        try:
            sources = read_sources(analysis)
        except InvalidCellsError as error:
            return {"bad_cells": error.cells}
        view = views.build_sources_view(analysis, sources, self.detector)
        # The network supports only the default settings, and rejects out-of-range input.
        with suppress(InputError):
            if _build_settings(analysis) == Inference():
                observations = [source.observation for source in sources]
                estimate = score_input(self.network, observations).result
                view |= views.build_posterior_view(estimate, sources)
        return view

    def compute_result(self, analysis: AnalysisRequest, progress: JobProgress) -> View:
        """Sample the posterior, and cache its view.

        Parameters
        ----------
        analysis : AnalysisRequest
            The enabled sources and the settings.
        progress : JobProgress
            The job's progress and cancellation state.

        Returns
        -------
        View
            The views of the sources and of the posterior, merged.
        """
        sources, posterior = read_sources(analysis), self._get_posterior(analysis, progress)
        view = views.build_sources_view(analysis, sources, self.detector)
        view |= views.build_posterior_view(posterior, sources)
        return _store_in_cache(self.views, _compute_cache_key(analysis), view, _MAX_CACHED_VIEWS)

    def compare_models(self, request: FitRequest, progress: JobProgress) -> View:
        """Compare uploaded equations of state with the sources.

        Parameters
        ----------
        request : FitRequest
            The sources, the settings and the uploads.
        progress : JobProgress
            The job's progress and cancellation state.

        Returns
        -------
        View
            The comparison's table and notes.

        Raises
        ------
        InputError
            If two uploads have the same label, or one is unreadable.
        """
        analysis = request.sheet
        observations = [source.observation for source in read_sources(analysis)]
        with ExitStack() as stack:
            models = {
                model.label: stack.enter_context(
                    store_uploads(model.files, progress.check_cancelled)
                ).get_path(model.name)
                for model in request.models
            }
            if len(models) < len(request.models):
                raise InputError("Two equations of state have the same label; remove one.")
            progress.set_stage("Fitting")
            result = compare(
                observations,
                models,
                analysis.seed,
                _build_settings(analysis),
                watch=progress.update_fraction,
            )
        return views.build_comparison_view(result)

    def build_download(self, request: DownloadRequest, progress: JobProgress) -> Event:
        """Generate a result file, sampling first unless the posterior is cached.

        Parameters
        ----------
        request : DownloadRequest
            The sources, the settings and the file's name.
        progress : JobProgress
            The job's progress and cancellation state.

        Returns
        -------
        Event
            The file as an attachment.
        """
        posterior = self._get_posterior(request.sheet, progress)
        return downloads.build_result_file(request.file, {request.sheet.prior: posterior})

    def _get_posterior(self, analysis: AnalysisRequest, progress: JobProgress) -> Posterior:
        if cached := self.posteriors.get(key := _compute_cache_key(analysis)):
            return cached
        observations = [source.observation for source in read_sources(analysis)]
        result = infer(
            observations,
            analysis.seed,
            _build_settings(analysis),
            None,
            progress.set_stage,
            progress.update_fraction,
        )
        return _store_in_cache(self.posteriors, key, result, _MAX_CACHED_POSTERIORS)


def _build_settings(analysis: AnalysisRequest) -> Inference:
    return Inference(prior=NAMED_PRIORS[analysis.prior](), pqcd=analysis.pqcd)


def _compute_cache_key(analysis: AnalysisRequest) -> str:
    return hashlib.sha256(analysis.model_dump_json().encode()).hexdigest()


def _store_in_cache(cache: dict[str, Any], key: str, value: Any, max_size: int) -> Any:
    cache[key] = value
    for oldest_key in list(cache)[:-max_size]:
        cache.pop(oldest_key, None)
    return value
