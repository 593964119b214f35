"""`nsray export`: a posterior's equations of state, for other codes."""

from typing import Annotated

from typer import Argument, Option

from nsray.cli.diagnostics import logger, register_compilation_notice


def export(
    result: Annotated[str, Argument(help="The folder that infer --out wrote.")],
    out: Annotated[str, Option(metavar="DIR", help="An earlier export here is replaced.")],
    format: Annotated[str, Option(help="lal, compose, lwp or nmma.")] = "lal",
    count: Annotated[int, Option(help="How many equally weighted draws.")] = 100,
    bounds: Annotated[
        bool, Option("--bounds", help="Write only the median draw, and those at 5% and 95%.")
    ] = False,
    prior: Annotated[
        str | None, Option(help="Which of the result's priors.", show_default="the first")
    ] = None,
    seed: Annotated[int, Option(help="The same seed picks the same draws, in any format.")] = 0,
) -> None:
    """Write a posterior's equations of state for LALSuite, CompOSE, lwp or NMMA."""
    from nsray.inference.saving import exports
    from nsray.inference.saving.result_storage import load_result

    register_compilation_notice()
    posterior = load_result(result, prior)
    paths = exports.export(
        posterior, out, format, count, bounds=bounds, seed=seed, progress=logger.info
    )
    print(f"Wrote {len(paths):,} equations of state, from {paths[0]} on.")
