"""Files and frames become validated, immutable data; designs describe studies that have none yet."""

from .covariates import Covariates, person_covariates
from .designs import Design, ItemDesign, between_subjects, latin_square, persons_by_items
from .experiments import read_trials
from .formulas import split_formula
from .names import check_choice, checked_keywords, unknown_name
from .responses import Responses
from .screening import DataWarning
from .summaries import ResponsesSummary, TrialsSummary
from .tables import read_table
from .times import SECONDS_PER_UNIT
from .trials import GroupTerm, Predictor, Trials

__all__ = [
    "SECONDS_PER_UNIT",
    "Covariates",
    "DataWarning",
    "Design",
    "GroupTerm",
    "ItemDesign",
    "Predictor",
    "Responses",
    "ResponsesSummary",
    "Trials",
    "TrialsSummary",
    "between_subjects",
    "check_choice",
    "checked_keywords",
    "latin_square",
    "person_covariates",
    "persons_by_items",
    "read_table",
    "read_trials",
    "split_formula",
    "unknown_name",
]
