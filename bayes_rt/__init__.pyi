from .priors import Prior as Prior
from .data.responses import Responses as Responses
from .data.designs import Design as Design
from .data.designs import ItemDesign as ItemDesign
from .data.designs import latin_square as latin_square
from .data.designs import between_subjects as between_subjects
from .data.designs import persons_by_items as persons_by_items
