"""The fairness notions, by name."""

from fairhead.notions.accuracy_equality import AccuracyEquality
from fairhead.notions.base import Notion
from fairhead.notions.demographic_parity import DemographicParity
from fairhead.notions.equal_opportunity import EqualOpportunity
from fairhead.notions.equalized_odds import EqualizedOdds
from fairhead.notions.max_min import MaxMin
from fairhead.notions.recourse import Recourse

__all__ = ["NOTIONS", "Notion"]

NOTIONS: dict[str, Notion] = {
    notion.name: notion
    for notion in (
        EqualizedOdds(),
        AccuracyEquality(),
        MaxMin(),
        EqualOpportunity(),
        DemographicParity(),
        Recourse(),
    )
}
