"""The registry of physical quantities: their names, symbols, units and valid ranges.

Column headings, labels, bands, corner plots, tables and custom likelihoods derive from it.
`nsray.stellar.observables` evaluates a quantity for a set of curves.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from nsray.errors import InputError
from nsray.units import INERTIA_UNIT

type Domain = Literal["curve", "nuclear", "star", "eos", "merger", "auxiliary"]

_HTML_SCRIPTS = {"☉": "<sub>☉</sub>", "⁻³": "<sup>−3</sup>", "³": "<sup>3</sup>"}


@dataclass(frozen=True)
class Unit:
    """The unit in which nsray states a quantity.

    Attributes
    ----------
    text, latex : str
        As plain text and as Matplotlib text. Empty for a dimensionless quantity.
    conversion_factors : mapping of str to float
        The factor that converts to this unit from each unit that a column heading may state.
    """

    text: str = ""
    latex: str = ""
    conversion_factors: Mapping[str, float] = field(default_factory=dict)

    @property
    def suffix(self) -> str:
        """The text that follows a number, such as " km" or "e45 g cm²"."""
        return f" {self.text}".replace(" 10⁴⁵", "e45").rstrip()


SOLAR_MASS = Unit(
    "M☉",
    r"$M_\odot$",
    dict.fromkeys(["Msun", "Msol", "Mo", "Msolar", "solar", "solMass", "solar mass"], 1.0)
    | {"solar masses": 1.0, "kg": 1 / 1.98841e30, "g": 1 / 1.98841e33},
)
KILOMETER = Unit(
    "km", "km", {"km": 1.0, "kilometres": 1.0, "kilometers": 1.0, "m": 1e-3, "cm": 1e-5}
)
G_CM2_1E45 = Unit(
    "10⁴⁵ g cm²",
    "$10^{45}$ g cm$^2$",
    dict.fromkeys(["1e45 g cm^2", "10^45 g cm^2", "1e38 kg m^2", "10^38 kg m^2"], 1.0)
    | {"g cm^2": 1e-45, "kg m^2": 1e-38, "Msun km^2": INERTIA_UNIT},
)
MEV = Unit("MeV", "MeV")
MEV_PER_FM3 = Unit("MeV/fm³", "MeV/fm$^3$")
PER_FM3 = Unit("fm⁻³", "fm$^{-3}$")


@dataclass(frozen=True, eq=False)
class Quantity:
    """A physical quantity.

    Attributes
    ----------
    domain : {"star", "eos", "curve", "nuclear", "merger", "auxiliary"}
        What has a value: a star; an equation of state at a baryon density; a whole curve; nuclear
        matter at saturation; a merger; or a measurement, as a column that has no error.
    name : str
        Its key in files, JSON and Python.
    symbol, latex : str
        Its symbol as plain text, and as LaTeX without dollar signs.
    unit : Unit
        Dimensionless by default.
    compute : callable, optional
        Computes it from stars, from ``(ensemble, density)`` or from curves, according to `domain`.
        By default it is the attribute `name` of `Star` or of the curves, or the method
        ``{name}_at_density`` of `Ensemble`.
    compute_at_energy_density : callable, optional
        Computes an "eos" quantity from ``(ensemble, energy_density)``.
    aliases : str
        Other column headings, separated by spaces.
    valid_range : tuple of float, optional
        Limits of a measured value, wide enough for noise and narrow enough to detect a wrong unit.
        A quantity that has them is a column of a stars file.
    mass_power : int
        The quantity times this power of the mass is interpolated linearly between stars.
    summary_format : str
        Format specification of a credible interval.
    solver_format : str
        Format specification in the table of `nsray solve`, which omits the quantity if it is empty.
    title : str
        Its name on an axis. By default `name`, capitalized and with spaces.
    axis_title : str
        Replaces the title and symbol in `axis_label`.
    is_logarithmic : bool
        Whether its band has a logarithmic axis.
    conformal_limit : float, optional
        Its value in conformal matter.
    coordinate : float, optional
        The mass (M☉) or baryon density (fm⁻³) in a name such as "radius_1_4".
    base_name : str
        `name` without the coordinate.
    """

    domain: Domain
    name: str
    symbol: str
    latex: str
    unit: Unit = Unit()
    compute: Callable[..., Any] | None = None
    compute_at_energy_density: Callable[[Any, Any], Any] | None = None
    aliases: str = ""
    valid_range: tuple[float, float] | None = None
    mass_power: int = 0
    summary_format: str = ".2f"
    solver_format: str = ""
    title: str = ""
    axis_title: str = ""
    is_logarithmic: bool = False
    conformal_limit: float | None = None
    coordinate: float | None = None
    base_name: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or self.name.replace("_", " ").capitalize())
        object.__setattr__(self, "base_name", self.base_name or self.name)

    @property
    def heading(self) -> str:
        """The plain-text heading in a table, such as "R(1.4) [km]"."""
        return _append_unit(self.symbol, self.unit.text)

    @property
    def symbol_label(self) -> str:
        """The Matplotlib label with the symbol, such as "$R_{1.4}$ [km]"."""
        return _append_unit(f"${self.latex}$", self.unit.latex)

    @property
    def title_label(self) -> str:
        """The Matplotlib label with the title, such as "Radius [km]"."""
        return _append_unit(self.title, self.unit.latex)

    @property
    def axis_label(self) -> str:
        """The Matplotlib label with the title and the symbol, such as "Radius $R$ [km]"."""
        return _append_unit(self.axis_title or f"{self.title} ${self.latex}$", self.unit.latex)

    @property
    def html_label(self) -> str:
        """The HTML label with the title and the symbol, such as "Radius <i>R</i> [km]"."""
        unit = re.sub("|".join(_HTML_SCRIPTS), lambda m: _HTML_SCRIPTS[m[0]], self.unit.text)
        return _append_unit(f"{self.title} <i>{self.symbol}</i>", unit)


def _append_unit(label: str, unit: str) -> str:
    return f"{label} [{unit}]" if unit else label


# By domain and name. Of two quantities with one name, `get_quantity` prefers the earlier domain.
QUANTITIES: dict[Domain, dict[str, Quantity]] = {
    domain: {} for domain in ("curve", "nuclear", "star", "eos", "merger", "auxiliary")
}


def register_quantities(*quantities: Quantity) -> None:
    """Add quantities to `QUANTITIES`.

    Parameters
    ----------
    *quantities : Quantity
        In the order of their columns in tables.

    Raises
    ------
    ValueError
        If a name is already registered in its domain.
    """
    for quantity in quantities:
        if quantity.name in QUANTITIES[quantity.domain]:
            raise ValueError(f"The {quantity.domain} quantity {quantity.name} already exists.")
        QUANTITIES[quantity.domain][quantity.name] = quantity


def get_quantity(name: str) -> Quantity:
    """Look up a quantity.

    Parameters
    ----------
    name : str
        A registered name. That of a "star" or "eos" quantity may end in a mass in M☉ or a baryon
        density in fm⁻³, as in "radius_1_4" and "pressure_0_32".

    Returns
    -------
    Quantity
        With the coordinate in its symbols, if `name` has one.

    Raises
    ------
    InputError
        If `name` is unknown.
    """
    for quantities in QUANTITIES.values():
        if name in quantities:
            return quantities[name]
    match = re.fullmatch(r"(\w+?)_(\d+(?:[_.]\d+)?)", name)
    if not (match and (base := (QUANTITIES["eos"] | QUANTITIES["star"]).get(match[1]))):
        raise InputError(describe_unknown_quantity(name))
    digits = match[2].replace("_", ".")
    coordinate = float(digits)
    if base.domain == "eos":
        latex = rf"{base.latex}({coordinate:g}\,\mathrm{{fm}}^{{-3}})"
    elif "_" in base.latex:  # A second subscript is invalid LaTeX.
        latex = f"{base.latex}({coordinate:g})"
    else:
        latex = f"{base.latex}_{{{coordinate:g}}}"
    return replace(
        base, name=name, symbol=f"{base.symbol}({digits})", latex=latex, coordinate=coordinate
    )


def describe_unknown_quantity(name: str, extra_names: Iterable[str] = ()) -> str:
    """Build the error message for a name that has no single value per equation of state.

    Parameters
    ----------
    name : str
        The rejected name.
    extra_names : iterable of str, optional
        Valid names outside the registry.

    Returns
    -------
    str
        Sentences that list valid names.
    """
    names = [
        *(f"{base_name}_1_4" for base_name in QUANTITIES["star"] if base_name != "mass"),
        *(f"{base_name}_0_32" for base_name in QUANTITIES["eos"] if base_name != "density"),
        *QUANTITIES["curve"],
        *QUANTITIES["nuclear"],
        *extra_names,
    ]
    return f"There is no quantity {name!r}. There are, for example: {', '.join(names)}."


# fmt: off
register_quantities(
    Quantity(
        "star", "mass", "M", "M", SOLAR_MASS, solver_format=".4f",
        aliases="m m_g m_grav gravitational_mass", valid_range=(0.01, 10.0),
    ),
    Quantity(
        "star", "radius", "R", "R", KILOMETER, solver_format=".3f",
        aliases="r r_eq equatorial_radius", valid_range=(0.1, 100.0),
    ),
    Quantity(
        "star", "tidal_deformability", "Λ", r"\Lambda", summary_format=".0f", solver_format=".1f",
        aliases="lambda λ lam tidal", mass_power=6, is_logarithmic=True,
        valid_range=(-1e4, 1e7),  # Noise can make a small Λ negative.
    ),
    Quantity("star", "love_number", "k₂", "k_2", summary_format=".3f", solver_format=".4f"),
    Quantity("star", "baryon_mass", "M_b", r"M_\mathrm{b}", SOLAR_MASS, solver_format=".4f"),
    Quantity("star", "central_pressure", "p_c", "p_c", MEV_PER_FM3, solver_format=".1f"),
    Quantity(
        "star", "central_energy_density", "ε_c", r"\varepsilon_c", MEV_PER_FM3, solver_format=".1f"
    ),
    Quantity("star", "central_density", "n_c", "n_c", PER_FM3, solver_format=".3f"),
    Quantity("star", "central_chemical_potential", "μ_c", r"\mu_c", MEV),
    Quantity(
        "star", "moment_of_inertia", "I", "I", G_CM2_1E45, solver_format=".4f",
        aliases="moi inertia", valid_range=(0.01, 15.0),
    ),
    Quantity(
        "eos", "density", "n", "n", PER_FM3, title="Baryon density",
        compute=lambda ensemble, density: 0 * ensemble.pressure_at_density(density) + density,
        compute_at_energy_density=lambda ensemble, e: ensemble.density_at(e),
    ),
    Quantity("eos", "energy_density", "ε", r"\varepsilon", MEV_PER_FM3, is_logarithmic=True),
    Quantity(
        "eos", "pressure", "p", "p", MEV_PER_FM3, is_logarithmic=True,
        compute_at_energy_density=lambda ensemble, e: ensemble.pressure_at(e),
    ),
    Quantity(
        "eos", "sound_speed_squared", "c_s²", "c_s^2", axis_title="$c_s^2/c^2$",
        compute_at_energy_density=lambda ensemble, e: ensemble.sound_speed_squared_at(e),
        conformal_limit=1 / 3,
    ),
    Quantity(
        "eos", "trace_anomaly", "Δ", r"\Delta", conformal_limit=0.0,
        axis_title=r"Trace anomaly $\Delta = 1/3 - p/\varepsilon$",
        compute=lambda ensemble, density: (
            1 / 3
            - ensemble.pressure_at_density(density) / ensemble.energy_density_at_density(density)
        ),
        compute_at_energy_density=lambda ensemble, e: ensemble.trace_anomaly_at(e),
    ),
    Quantity("curve", "max_mass", "M_max", r"M_\mathrm{max}", SOLAR_MASS),
    Quantity(
        "curve", "transition_mass", "M_trans", r"M_\mathrm{trans}", SOLAR_MASS,
        compute=lambda curves: curves.transitions.mass,
    ),
    Quantity(
        "curve", "density_jump", "Δε", r"\Delta\varepsilon", MEV_PER_FM3, summary_format=".0f",
        compute=lambda curves: curves.transitions.jump,
    ),
    Quantity(
        "curve", "central_density", "n_max", r"n_\mathrm{max}", PER_FM3,
        compute=lambda curves: curves.densest_centres.density,
    ),
    Quantity("nuclear", "symmetry_energy", "J", "J", MEV),
    Quantity("nuclear", "symmetry_slope", "L", "L", MEV),
    Quantity("nuclear", "incompressibility", "K", "K", MEV),
    Quantity(
        "merger", "chirp_mass", "ℳ", r"\mathcal{M}", SOLAR_MASS,
        aliases="m_chirp", valid_range=(0.1, 10.0),
    ),
    Quantity(
        "merger", "lambda_tilde", "Λ̃", r"\tilde\Lambda", title="Binary deformability",
        aliases="lambda_t lam_tilde λ_tilde tilde_lambda tilde_λ", valid_range=(-1e4, 1e7),
    ),
    Quantity("merger", "mass_ratio", "q", "q", aliases="q", valid_range=(0.2, 1.0)),
    Quantity(
        "auxiliary", "correlation", "ρ", r"\rho", title="Correlation of M and R",
        aliases="corr rho ρ corr_mr rho_mr ρ_mr", valid_range=(-0.999, 0.999),
    ),
    Quantity("auxiliary", "redshift", "z", "z", aliases="z", valid_range=(0.0, 20.0)),
)
# fmt: on

# The columns of a stars file that have an error
MEASURED_QUANTITIES = [
    quantity
    for quantity in (QUANTITIES["star"] | QUANTITIES["merger"]).values()
    if quantity.valid_range
]
# The intervals in the summary of a posterior, and those added for a phase transition
SUMMARY_QUANTITIES = [
    *map(get_quantity, ("radius_1_4", "radius_2_0", "tidal_deformability_1_4", "max_mass"))
]
TRANSITION_QUANTITIES = [*map(get_quantity, ("transition_mass", "density_jump"))]
# The quantities of a one-line result, and of a comparison of several results
PRIMARY_QUANTITIES = [*map(get_quantity, ("radius_1_4", "max_mass"))]
HEADLINE_QUANTITIES = [*PRIMARY_QUANTITIES, get_quantity("tidal_deformability_1_4")]
