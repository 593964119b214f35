"""Literature references for the observations, methods and figures of a posterior."""

from collections.abc import Iterable

from nsray.observations.base import Observation
from nsray.references import HEBELER_2013, KOEHN_2025, Reference

_PRD, _PRL, _APJ = "Phys. Rev. D", "Phys. Rev. Lett.", "Astrophys. J."
# fmt: off
CRUST = Reference(
    "Baym1971", "Baym, G. and Pethick, C. and Sutherland, P.", 1971,
    "The Ground State of Matter at High Densities: Equation of State and Stellar Models",
    _APJ, "170", "299", doi="10.1086/151216",
)
TRANSITION = Reference(
    "Alford2013", "Alford, M. G. and Han, S. and Prakash, M.", 2013,
    "Generic conditions for stable hybrid stars", _PRD, "88", "083013", "1302.4732",
)
MERGER_RADII = Reference(
    "Yagi2017", "Yagi, K. and Yunes, N.", 2017,
    "Approximate Universal Relations for Neutron Stars and Quark Stars",
    "Phys. Rept.", "681", "1", "1608.02582",
)
_KELLER = Reference(
    "Keller2023", "Keller, J. and Hebeler, K. and Schwenk, A.", 2023,
    "Nuclear Equation of State for Arbitrary Proton Fraction and Temperature Based on Chiral "
    "Effective Field Theory and a Gaussian Process Emulator",
    _PRL, "130", "072701", "2204.14016", "10.1103/PhysRevLett.130.072701",
)
_KOMOLTSEV = Reference(
    "Komoltsev2022", "Komoltsev, O. and Kurkela, A.", 2022,
    "How perturbative QCD constrains the equation of state at neutron-star densities",
    _PRL, "128", "202701", "2111.05350", "10.1103/PhysRevLett.128.202701",
)
# fmt: on

# Keyed by the observation's name in lower case
_CONSTRAINT_REFERENCES = {
    "chiral eft (hebeler)": HEBELER_2013,
    "chiral eft (keller)": _KELLER,
    "chiral eft (koehn)": KOEHN_2025,
    "pqcd": _KOMOLTSEV,
}


def collect_observation_references(observations: Iterable[Observation]) -> list[Reference]:
    """Collect the papers that observations and theoretical constraints come from.

    Parameters
    ----------
    observations : iterable of Observation
        Those without a reference are skipped.

    Returns
    -------
    list of Reference
        Without duplicates, in order of first occurrence.
    """
    references = (
        observation.reference or _CONSTRAINT_REFERENCES.get(observation.name.lower())
        for observation in observations
    )
    return [reference for reference in dict.fromkeys(references) if reference]
