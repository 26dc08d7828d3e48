"""Repeats a step of many small kernels as one CUDA graph, with no round trip to the host."""

import warnings
from collections.abc import Callable

import torch

_WARM_UP_STEPS = 3
"""Libraries set themselves up on their first calls, which a graph cannot record."""


class CudaGraphStep:
    """Runs `step`, as a CUDA graph on a GPU. It must work in place and read nothing back."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self._step, self._device = step, device
        self._run = self._warm_up if device.type == "cuda" else step
        self._warmed = 0

    def __call__(self) -> None:
        self._run()

    def _warm_up(self) -> None:
        with torch.cuda.device(self._device):
            main, side = torch.cuda.current_stream(), torch.cuda.Stream()
            side.wait_stream(main)
            with torch.cuda.stream(side):
                self._step()
            main.wait_stream(side)
            self._warmed += 1
            if self._warmed == _WARM_UP_STEPS:
                self._run = self._record(side)

    def _record(self, stream: torch.cuda.Stream) -> Callable[[], None]:
        """Recording does not run the step, so after a failure it is safe to go on without it."""
        graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(graph, stream=stream):
                self._step()
        except RuntimeError as error:
            warnings.warn(f"The step runs without a CUDA graph: {error}", stacklevel=1)
            return self._step
        return graph.replay
