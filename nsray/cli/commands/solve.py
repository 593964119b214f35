"""`nsray solve`: the stars of one equation of state."""

import os
from typing import Annotated, Any

from typer import Argument, Option

from nsray.cli.diagnostics import logger, register_compilation_notice
from nsray.cli.output import JsonOption, print_json, print_table
from nsray.errors import InputError


def solve(
    eos: Annotated[
        str, Argument(help="A table, CompOSE's folder or zip, or a name such as FSU2R.")
    ],
    mass: Annotated[
        list[float] | None,
        Option(help="List the stars of this mass, in M☉. Repeat it for more.", show_default="1.4"),
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw M-R, Λ-M and c_s²: .png, .pdf or .svg.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write the whole curve: .csv or .parquet.")
    ] = None,
    columns: Annotated[
        str | None, Option(help='The table\'s columns, such as "n e p". A dash skips one.')
    ] = None,
    units: Annotated[
        str | None, Option(help="The units of ε and p, such as MeV/fm3, cgs or km^-2.")
    ] = None,
    crust: Annotated[
        bool | None,
        Option(help="Join a crust below the first row, or not.", show_default="if it lacks one"),
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(help="The relative error allowed in mass and radius.", show_default="1e-4"),
    ] = None,
    draws: Annotated[
        int | None, Option(min=1, help="How many to draw from a prior.", show_default="10000")
    ] = None,
    seed: Annotated[int | None, Option(help="Of a prior's draws.", show_default="0")] = None,
    json: JsonOption = False,
) -> None:
    """The stars of one equation of state: masses, radii and tidal deformabilities.

    Given a prior's name, such as metamodel, its YAML file or a folder of tables, it sums up the
    stars of its draws.
    """
    from nsray.eos.priors.registry import is_prior_source
    from nsray.io.eos_files import read_eos
    from nsray.io.fixed_priors import is_fixed_set
    from nsray.reports.solved.curve import plot_curve, summarize_curve, write_curve
    from nsray.stellar import solver

    register_compilation_notice()
    if out and os.path.realpath(out) == os.path.realpath(eos):
        raise InputError(f"--out would overwrite the equation of state, {eos}.", path=out)
    masses = mass or [1.4]
    tolerance = solver.DEFAULT_TOLERANCE if tolerance is None else tolerance
    if is_prior_source(eos) or is_fixed_set(eos):
        from nsray.cli.commands.solve_prior import solve_prior

        if columns or units or crust is not None:
            raise InputError(f"The options for reading a table do not apply to the prior {eos}.")
        solve_prior(eos, masses, draws, seed or 0, tolerance, out, plot, json)
        return
    if draws is not None or seed is not None:
        raise InputError(f"--draws and --seed are for a prior, which {eos} is not.")
    curve = solver.solve(read_eos(eos, columns, units, crust), tolerance)
    summary = summarize_curve(curve, masses)
    if out:
        write_curve(curve, out)
        logger.info(f"Wrote {out}")
    if plot:
        plot_curve(curve, masses, plot)
        logger.info(f"Wrote {plot}")
    (print_json if json else _print_summary)(summary)


def _print_summary(summary: dict[str, Any]) -> None:
    from nsray.quantities import QUANTITIES

    max_mass_text = "unknown" if summary["max_mass"] is None else f"{summary['max_mass']:.4f} M☉"
    print(f"{summary['name']}: maximum mass {max_mass_text}")
    if summary["branches"]:
        print_table(
            ["Stable branch", "M [M☉]", "R [km]"],
            [
                [
                    number,
                    "{min_mass:.4f} to {max_mass:.4f}".format(**branch),
                    "{radius_at_min_mass:.3f} to {radius_at_max_mass:.3f}".format(**branch),
                ]
                for number, branch in enumerate(summary["branches"], start=1)
            ],
        )
    if summary["stars"]:
        columns = [quantity for quantity in QUANTITIES["star"].values() if quantity.solver_format]
        print_table(
            [quantity.heading for quantity in columns],
            [
                [format(star[quantity.name], quantity.solver_format) for quantity in columns]
                for star in summary["stars"]
            ],
        )
    for message in summary["notes"]:
        print(message)
