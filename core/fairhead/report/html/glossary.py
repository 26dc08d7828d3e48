"""What each metric and notion means, in a line."""

from dataclasses import dataclass

from fairhead.metrics.wording import Unit, title_of, unit_of
from fairhead.notions import NOTIONS


@dataclass(frozen=True)
class Term:
    title: str
    unit: Unit
    meaning: str
    caution: str
    """When it misleads."""


_MEANINGS = {
    "equalized_odds_gap": (
        "The largest difference between groups in the chance of a prediction, among people with "
        "the same true label.",
        "the labels are themselves unfair. A model that always gives one answer scores 0.",
    ),
    "equal_opportunity_gap": (
        "The largest difference between groups in how many truly positive people are found.",
        "false positives do harm: it ignores them.",
    ),
    "demographic_parity_gap": (
        "The largest difference between groups in the share that is predicted positive.",
        "the groups truly differ: a perfect model then has a gap.",
    ),
    "impact_ratio": (
        "The lowest group's share of favourable predictions, divided by the highest group's.",
        "few are selected: a handful of rows then moves it far.",
    ),
    "accuracy_gap": (
        "The largest difference between groups in the share of right predictions.",
        "groups suffer different kinds of error at the same accuracy.",
    ),
    "worst_group_accuracy": (
        "The lowest share of right predictions, for any group with any one true label.",
        "groups are small: the lowest is then partly bad luck.",
    ),
    "recourse_gap": (
        "How much groups differ in how far refused people are from acceptance, relative to the "
        "average of that distance.",
        "it is read as effort: distance in a model's score is not what a person can change.",
    ),
    "balanced_accuracy": (
        "The share of right predictions, with every true label counting equally.",
        "a rare label has few rows, or errors differ in cost.",
    ),
    "accuracy": (
        "The share of right predictions.",
        "one label dominates: always predicting it scores well.",
    ),
    "savings": (
        "How much less the errors cost than under the cheaper of the two decisions for everyone.",
        "the costs are wrong, or differ from person to person.",
    ),
    "mean_cost": (
        "The cost of the errors per row, in the unit of the job's costs.",
        "read alone: where one error is very cheap, a useless model costs little too.",
    ),
    "selection_rate": (
        "The share of rows that get the favourable outcome.",
        "the mix of people changes: the threshold is fixed, and the rate is not.",
    ),
    "auc": (
        "How well the scores rank people: 0.5 is guessing, and 1 is perfect.",
        "decisions matter: it ignores where the line is drawn.",
    ),
    "af": (
        "Balanced accuracy minus this job's gap (or plus the worst-group accuracy), as one figure.",
        "read alone: a useless model with no gap still scores 0.5 on two classes.",
    ),
    "margin_gap": (
        "The largest difference between groups in how decided the model is, in logits.",
        "models differ in scale: shrinking all scores shrinks it and helps nobody.",
    ),
    "robustness": (
        "How decided the model is on average, in logits.",
        "models differ in scale, or are confidently wrong.",
    ),
}
METRICS = {name: Term(title_of(name), unit_of(name), *text) for name, text in _MEANINGS.items()}


@dataclass(frozen=True)
class NotionTerm:
    title: str
    demand: str
    """Completes "The groups should have ..."."""
    use: str


_DEMANDS = {
    "equalized_odds": (
        "the same error rates, for each true label",
        "Choose it when both kinds of error do harm, and the labels can be trusted.",
    ),
    "equal_opportunity": (
        "the same chance of being found when truly positive",
        "Choose it when the harm lies in missing someone who qualifies.",
    ),
    "demographic_parity": (
        "the same share of positive predictions",
        "Choose it when the labels are in doubt, or a rule looks at selection rates.",
    ),
    "accuracy_equality": (
        "the same accuracy",
        "Choose it when all errors cost alike, as in the quality of a service.",
    ),
    "max_min": (
        "high accuracy even where it is lowest",
        "Choose it to lift the worst off, with no reward for making others worse off.",
    ),
    "recourse": (
        "the same distance from acceptance when refused",
        "Choose it when refused people may apply again.",
    ),
}
NOTION_TERMS = {name: NotionTerm(NOTIONS[name].title, *text) for name, text in _DEMANDS.items()}
