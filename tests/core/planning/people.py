import numpy as np
import pandas as pd


def people(count=1000, seed=0, **columns):
    """A plain table. A further column is a list, which is repeated to fill it."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": random.normal(size=count),
            "age": random.integers(18, 70, count),
            "job": random.choice(["clerk", "cook", "nurse"], count),
            "sex": random.choice(["f", "m"], count),
            "y": random.choice(["no", "yes"], count),
            **{
                name: [values[i % len(values)] for i in range(count)]
                for name, values in columns.items()
            },
        }
    )


def codes(plan):
    return {warning.code for warning in plan.warnings}


def warning(plan, code):
    return " ".join(warning.message for warning in plan.warnings if warning.code == code)
