"""The least that a team would write around a downloaded ONNX file: no keys, limits or log.

Its route is `async`, which for so small a model is faster than FastAPI's threads.
"""

import os
import sys
from typing import Any

import numpy as np
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

OUTPUTS = ["prediction", "score", "probability"]


class Rows(BaseModel):
    rows: list[dict[str, Any]]


def create_app(path: str) -> FastAPI:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    types = {i.name: object if "string" in i.type else np.float64 for i in session.get_inputs()}
    app = FastAPI()

    @app.post("/predict")
    async def predict(body: Rows) -> dict[str, Any]:
        inputs = {name: np.array([row[name] for row in body.rows], types[name]) for name in types}
        outputs = (values.tolist() for values in session.run(OUTPUTS, inputs))
        rows = zip(*outputs, strict=True)
        return {"predictions": [dict(zip(OUTPUTS, row, strict=True)) for row in rows]}

    return app


if __name__ == "__main__":
    uvicorn.run(create_app(sys.argv[1]), port=int(sys.argv[2]), access_log=False)
