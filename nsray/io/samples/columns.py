"""The column names of sample files."""

from nsray.io.star_columns import STAR_COLUMNS
from nsray.io.text.headers import ColumnSpec

# The heading suffixes that state the frame of a mass, by the suffix of its key.
_FRAME_SUFFIXES = {
    "": [""],
    "_source": ["_source", "_source_frame", "_src"],
    "_detector": ["_detector", "_detector_frame", "_det"],
}
_MASS_ALIASES = {
    "mass_1": "mass_1 m1",
    "mass_2": "mass_2 m2",
    "chirp_mass": "chirp_mass mc m_chirp",
}

SAMPLE_COLUMNS = {
    "mass": STAR_COLUMNS["mass"],
    "radius": STAR_COLUMNS["radius"],
    "weight": ColumnSpec("weight weights w wt multiplicity importance_weight sample_weight"),
    "log_weight": ColumnSpec("log_weight log_weights ln_weight ln_weights log_w ln_w log_wt"),
    "likelihood": ColumnSpec(
        "likelihood normed_likelihood normalised_likelihood normalized_likelihood probability prob "
        "probability_density density pdf posterior posterior_density p"
    ),
    "log_likelihood": ColumnSpec(
        "log_likelihood loglike logl lnl ln_likelihood lnlike log_probability log_prob ln_prob "
        "log_pdf log_posterior log_post ln_post",
        repeatable=True,
    ),
    "chi_squared": ColumnSpec("chi_squared chi2 chisq χ2 -2lnl -2logl", repeatable=True),
    **{
        key + frame: ColumnSpec(
            " ".join(name + suffix for name in names.split() for suffix in suffixes),
            STAR_COLUMNS["mass"].units,
        )
        for key, names in _MASS_ALIASES.items()
        for frame, suffixes in _FRAME_SUFFIXES.items()
    },
    "mass_ratio": STAR_COLUMNS["mass_ratio"],
    "symmetric_mass_ratio": ColumnSpec("symmetric_mass_ratio eta η"),
    "lambda_1": ColumnSpec("lambda_1 tidal_deformability_1 Λ1"),
    "lambda_2": ColumnSpec("lambda_2 tidal_deformability_2 Λ2"),
    "lambda_tilde": STAR_COLUMNS["lambda_tilde"],
    "redshift": STAR_COLUMNS["redshift"],
    "distance": ColumnSpec(
        "luminosity_distance luminosity_distance_Mpc distance dist dist_Mpc d_L", repeatable=True
    ),
}

# NEoST stores a merger as five columns without a header.
NEOST_COLUMNS = "chirp_mass_source mass_ratio lambda_1 lambda_2 weight"
