"""Small boosters, trained from a pandas frame and saved as their users do."""

import json
import subprocess
import sys
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import xgboost

LIBRARIES = ("lightgbm", "xgboost")
COLUMNS = ["yearly income", "debt", "job", "branch", "children", "owns_home"]
# Out of alphabetical order, and with a word that elsewhere stands for a missing value.
JOBS = ["nurse", "clerk", "None", "driver", "farmer"]


def applicants(rows=1500, seed=0):
    """`repaid` has two classes and `grade` three. Income gives `sex` away."""
    rng = np.random.default_rng(seed)
    is_man = rng.random(rows) < 0.55
    income = np.round(rng.normal(40 + 12 * is_man, 12), 1)
    debt = np.round(rng.exponential(1, rows) * (rng.random(rows) < 0.8), 2)
    job, branch = rng.integers(len(JOBS), size=rows), rng.integers(70, size=rows)
    merit = (income - 46) / 9 - debt + np.array([1, 0, -1.5, 0.5, -0.5])[job] + (branch % 3 == 0)
    merit += rng.logistic(size=rows) * 0.7
    frame = pd.DataFrame(
        {
            "yearly income": income,
            "debt": np.where(rng.random(rows) < 0.15, np.nan, debt),
            "job": pd.Categorical.from_codes(np.where(rng.random(rows) < 0.1, -1, job), JOBS),
            "branch": pd.Categorical(branch * 10 - 50),
            "children": rng.integers(5, size=rows),
            "owns_home": rng.random(rows) < 0.3 + 0.3 * (merit > 0),
        }
    )
    return frame.assign(
        sex=np.where(is_man, "man", "woman"),
        repaid=(merit > 0).astype(int),
        grade=np.digitize(merit, [-1.5, 0.5]),
    )


def train(library, frame=None, label="repaid", **settings):
    """A scikit-learn classifier that learns so fast that it stops early."""
    frame = applicants() if frame is None else frame
    inputs = frame.drop(columns=["sex", "repaid", "grade"])
    cut = len(frame) * 3 // 4
    fit, held_out = (inputs[:cut], frame[label][:cut]), (inputs[cut:], frame[label][cut:])
    settings = {"n_estimators": 60, "learning_rate": 0.4, "max_depth": 4, "n_jobs": 1} | settings
    if library == "xgboost":
        settings["enable_categorical"] = "job" in frame
        model = xgboost.XGBClassifier(early_stopping_rounds=5, **settings)
        return model.fit(*fit, eval_set=[held_out], verbose=False)
    model = lightgbm.LGBMClassifier(verbose=-1, min_data_per_group=10, **settings)
    stops = [lightgbm.early_stopping(5, verbose=False)] * (model.boosting_type != "dart")
    return model.fit(*fit, eval_X=held_out[0], eval_y=held_out[1], callbacks=stops)


@cache
def trained(library, label="repaid"):
    return train(library, label=label)


def save(model, folder, suffix="json"):
    if isinstance(model, lightgbm.LGBMModel):
        model = model.booster_
    path = folder / ("model.txt" if isinstance(model, lightgbm.Booster) else f"model.{suffix}")
    model.save_model(path)
    return path


_AT_HOME = """
import json, sys
sys.modules["fairhead"] = None
import pandas as pd
path, frame = sys.argv[1], pd.read_parquet(sys.argv[2])
frame = frame.astype(dict.fromkeys(sys.argv[3:], "category"))
if path.endswith(".txt"):
    import lightgbm
    booster = lightgbm.Booster(model_file=path)
    scores, margins = booster.predict(frame), booster.predict(frame, raw_score=True)
    notes = next(line for line in open(path) if line.startswith("fairhead="))[9:]
else:
    import xgboost
    booster, wrapper = xgboost.Booster(), xgboost.XGBClassifier()
    booster.load_model(path), wrapper.load_model(path)
    scores = booster.predict(xgboost.DMatrix(frame, enable_categorical=True))
    margins = wrapper.predict(frame, output_margin=True)
    assert (wrapper.predict_proba(frame)[:, -1] == scores.reshape(len(frame), -1)[:, -1]).all()
    notes = booster.attr("fairhead")
print(json.dumps([scores.tolist(), margins.tolist(), json.loads(notes)]))
"""


def scores_at_home(path, frame):
    """A native file's scores, margins and notes, from a process without Fairhead."""
    frame.to_parquet(rows := path.with_suffix(".rows"))
    command = [sys.executable, "-c", _AT_HOME, path, rows, *frame.select_dtypes("category")]
    output = subprocess.check_output(command)
    scores, margins, notes = json.loads(output)
    return np.array(scores), np.array(margins), notes
