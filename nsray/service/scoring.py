"""The routes served by the ingress deployment itself: scoring, and solving one EOS."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, HTTPException, Path, Request, Response
from fastapi.responses import JSONResponse

from nsray.errors import InputError
from nsray.models.base import Model, ModelResult
from nsray.models.scoring import ModelInput, RowSource, TextSource, read_model_input, score_input
from nsray.observations.measured.stars import Stars
from nsray.service.batching import RequestBatcher
from nsray.service.examples import STARS
from nsray.service.middleware import CSV_BODY, build_body_spec
from nsray.service.schema import ScoreRequestOrFile, SolveRequest, StarsFile

MAX_STARS = 100_000


def add_routes(router: APIRouter, models: Mapping[str, Model]) -> None:
    """Add /models, /models/{name}/score and /solve.

    Parameters
    ----------
    router : APIRouter
        Receives the routes.
    models : Mapping[str, Model]
        The served models, by name.
    """
    batcher, scoring_executor, solver_executor = (
        RequestBatcher(),
        ThreadPoolExecutor(1),
        ThreadPoolExecutor(1),
    )

    async def get_model(
        name: Annotated[str, Path(examples=[next(iter(models))])], request: Request
    ) -> Model:
        if name not in models:
            raise HTTPException(404, f"There is no such model. The models are {', '.join(models)}.")
        request.state.target = name
        return models[name]

    @router.get("/models")
    async def list_models() -> dict[str, Any]:
        """Each model, and the input that it is valid for."""
        cards = (model.card for model in models.values())
        return {
            "models": [card.model_dump(include={"name", "kind", "valid_for"}) for card in cards]
        }

    @router.post("/models/{name}/score", openapi_extra=build_body_spec(CSV_BODY))
    async def score(
        model: Annotated[Model, Depends(get_model)],
        body: Annotated[ScoreRequestOrFile, Body(examples=[{"stars": STARS}])],
        request: Request,
    ) -> Response:
        """Score one set of stars or many. The answer is that of `nsray score --json`."""
        loop = asyncio.get_running_loop()

        def score_unbatched() -> Response:
            return _build_score_response(*score_input(model, _get_source(body)))

        if request.state.is_large:
            return await loop.run_in_executor(scoring_executor, score_unbatched)
        if "sets" in body:
            return score_unbatched()
        source = _get_source(body)
        has_other_rows = isinstance(source, RowSource) and not source.has_only_star_rows
        if model.takes_observations or has_other_rows:  # Observations would block the event loop.
            return await loop.run_in_executor(scoring_executor, score_unbatched)
        model_input = read_model_input(model, source)
        return _build_score_response(await batcher.score(model, model_input.data), model_input)

    @router.post("/solve")
    async def solve(
        body: Annotated[SolveRequest, Body(examples=[{"name": "FSU2R", "masses": [1.4]}])],
    ) -> Response:
        """The stars of one equation of state. The answer is that of `nsray solve --json`."""
        loop = asyncio.get_running_loop()
        return JSONResponse(await loop.run_in_executor(solver_executor, solve_request, body))


def _build_score_response(result: ModelResult, model_input: ModelInput) -> Response:
    notes = {"notes": model_input.warnings} if model_input.warnings else {}
    return JSONResponse(result.as_json() | notes)


def _get_source(body: Any) -> TextSource | RowSource | Stars:
    """Return the input in a scoring request, as one of the sources that open no file."""
    if isinstance(body, StarsFile):
        return TextSource(body.decode_text())
    if len(body) != 1:
        raise InputError("The request needs either `stars` or `sets`.")
    if "stars" in body:
        return RowSource(body["stars"])
    if sum(map(len, body["sets"])) > MAX_STARS:
        raise InputError(f"A request may hold {MAX_STARS:,} stars in all.")
    return Stars.from_rows(body["sets"])


def solve_request(request: Any) -> dict[str, Any]:
    """Solve the equation of state in a request.

    Parameters
    ----------
    request : Any
        A validated `SolveRequest`, from which `masses` is removed. A `name` is looked up only among
        the built-in models.

    Returns
    -------
    dict[str, Any]
        What ``nsray solve --json`` prints.

    Raises
    ------
    InputError
        If the request has neither a name alone nor a valid table.
    """
    from nsray.eos.mean_field import mean_field_eos
    from nsray.reports.solved.curve import summarize_curve
    from nsray.stellar.solver import solve
    from nsray.stellar.tabulated_eos import tabulated_eos

    masses = request.pop("masses", [1.4])
    if request.keys() == {"name"}:
        eos = mean_field_eos(request["name"])
    elif request.keys() >= {"energy_density", "pressure"}:
        eos = tabulated_eos(**request)
    else:
        raise InputError(
            "The request needs a `name` alone, or both `energy_density` and `pressure`."
        )
    return summarize_curve(solve(eos), masses)
