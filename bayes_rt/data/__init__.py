"""Files and frames become validated, immutable data; designs describe studies that have none yet."""

from .designs import Design, ItemDesign, between_subjects, latin_square, persons_by_items
from .files.tables import read_table
from .names import check_choice, checked_keywords, unknown_name
from .tests.covariates import Covariates, person_covariates
from .tests.responses import Responses
from .tests.screening import DataWarning
from .tests.summary import ResponsesSummary
from .times import SECONDS_PER_UNIT
from .trials.formulas import split_formula
from .trials.predictors import GroupTerm, Predictor
from .trials.reading import read_trials
from .trials.records import Trials
from .trials.summaries import TrialsSummary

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
