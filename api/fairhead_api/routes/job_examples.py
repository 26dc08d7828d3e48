"""The job specs that OpenAPI offers. The tests post each of them."""

from fastapi.openapi.models import Example

_ADULT = {"dataset": "ds_...", "label": "income", "positive": ">50K", "sensitive": ["sex"]}

JOB_EXAMPLES: dict[str, Example] = {
    "budget": {
        "summary": "The most accurate model within a budget",
        "value": _ADULT | {"exclude": ["fnlwgt"], "fairness": {"max_gap": 0.1}},
    },
    "minimal": {"summary": "Only what is required", "value": _ADULT},
    "intersection": {
        "summary": "Sex by age band, with a floor on accuracy",
        "value": _ADULT
        | {
            "sensitive": [
                "sex",
                {"column": "age", "bins": [25, 61], "names": ["other", "25-60", "other"]},
            ],
            "exclude": ["fnlwgt"],
            "fairness": {"notion": "equal_opportunity", "max_gap": 0.1},
            "require": {"balanced_accuracy": {"min": 0.75}},
            "metadata": {"team": "credit"},
        },
    },
    "compare": {
        "summary": "FDR under two notions",
        "value": _ADULT
        | {
            "kind": "compare",
            "compare": {
                "methods": [{"name": "fdr"}],
                "notions": ["equalized_odds", "max_min"],
                "seeds": 2,
            },
        },
    },
    "audit": {
        "summary": "The report for a stored model on other rows",
        "value": _ADULT | {"kind": "audit", "model": "mdl_..."},
    },
    "audit_column": {
        "summary": "The report for a column of scores: here, a rule on years of education",
        "value": _ADULT | {"kind": "audit", "prediction_column": "education_num", "threshold": 13},
    },
    "audit_without_label": {
        "summary": "Selection rates and impact ratios of decisions whose outcomes are unknown",
        "value": {
            "kind": "audit",
            "dataset": "ds_...",
            "prediction_column": "income",
            "positive": ">50K",
            "sensitive": ["sex", "race"],
            "require": {"impact_ratio": {"min": 0.8}},
        },
    },
    "predict": {
        "summary": "Score rows with a stored model",
        "value": {"kind": "predict", "dataset": "ds_...", "model": "mdl_..."},
    },
}
