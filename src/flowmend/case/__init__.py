"""The fluid, the geometry, the boundaries and the case file that describes them."""

from flowmend.case.boundary import Boundary
from flowmend.case.domain import Domain
from flowmend.case.load import Case, load_case
from flowmend.case.validation import Table, quantity, validated

__all__ = ["Boundary", "Case", "Domain", "Table", "load_case", "quantity", "validated"]
