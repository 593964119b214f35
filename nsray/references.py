"""Bibliographic references of data and priors."""

from typing import NamedTuple


class Reference(NamedTuple):
    """An article. The fields are those of BibTeX, and may contain LaTeX.

    Attributes
    ----------
    key : str
        The citation key.
    author : str
        Such as "Salmi, T. and others".
    year : int
        The year of publication.
    title, journal, volume, pages, doi : str
        The BibTeX fields of these names. All but `title` default to "".
    eprint : str
        The arXiv identifier, or "".
    """

    key: str
    author: str
    year: int
    title: str
    journal: str = ""
    volume: str = ""
    pages: str = ""
    eprint: str = ""
    doi: str = ""

    @property
    def label(self) -> str:
        """The author-year citation, such as "Salmi et al. 2024"."""
        names = [name.partition(",")[0] for name in self.author.split(" and ")]
        use_et_al = len(names) > 2 or names[-1] == "others"
        return f"{names[0] + ' et al.' if use_et_al else ' and '.join(names)} {self.year}"

    def format_bibtex(self) -> str:
        """Return the BibTeX entry, without empty fields."""
        fields = self._asdict() | {"title": f"{{{self.title}}}"}  # The braces keep its capitals.
        fields["archivePrefix"] = self.eprint and "arXiv"
        lines = [f"  {name} = {{{text}}}" for name, text in list(fields.items())[1:] if text]
        return ",\n".join([f"@article{{{self.key}", *lines]) + "\n}"


# Articles that several modules cite
# fmt: off
HEBELER_2013 = Reference(
    "Hebeler2013", "Hebeler, K. and Lattimer, J. M. and Pethick, C. J. and Schwenk, A.", 2013,
    "Equation of state and neutron star properties constrained by nuclear physics and observation",
    "Astrophys. J.", "773", "11", "1303.4662", "10.1088/0004-637X/773/1/11",
)
KOEHN_2025 = Reference(
    "Koehn2025", "Koehn, H. and others", 2025,
    "From existing and new nuclear and astrophysical constraints to stringent limits on the "
    "equation of state of neutron-rich dense matter",
    "Phys. Rev. X", "15", "021014", "2402.04172", "10.1103/PhysRevX.15.021014",
)
# fmt: on
