"""Files and frames become validated, immutable data; designs describe studies that have none yet."""

from .covariates import Covariates
from .designs import Design, ItemDesign, between_subjects, latin_square, persons_by_items
from .names import check_choice, checked_keywords, unknown_name
from .responses import Responses
from .times import SECONDS_PER_UNIT
from .trials import GroupTerm, Predictor, Trials

__all__ = [
    "SECONDS_PER_UNIT",
    "Covariates",
    "Design",
    "GroupTerm",
    "ItemDesign",
    "Predictor",
    "Responses",
    "Trials",
    "between_subjects",
    "check_choice",
    "checked_keywords",
    "latin_square",
    "persons_by_items",
    "unknown_name",
]
