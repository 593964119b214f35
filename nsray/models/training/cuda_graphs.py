"""Replay of a tensor function as a CUDA graph, which removes the cost of launching its kernels."""

import gc
from collections.abc import Callable

import torch
from torch import Size, Tensor

# Each graph holds a copy of its inputs. Further input shapes run eagerly.
MAX_GRAPH_COUNT = 512


class GraphedFunction:
    """Call `function` through one CUDA graph for each combination of input shapes.

    The first call with given shapes runs eagerly, which compiles kernels and allocates optimizer
    state. The second is captured, and it and all later ones are replayed.

    Parameters
    ----------
    function : callable
        Takes CUDA tensors, and writes its results in place to tensors that outlive it. It must not
        copy from the host, synchronize, or depend on a Python value that changes between calls.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()  # The default stream cannot be captured.
        # No tensor in the pool outlives a replay, so the graphs can share it in any order.
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._warmed_up_shapes: set[tuple[Size, ...]] = set()
        self._graphs: dict[tuple[Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def __call__(self, *inputs: Tensor) -> None:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._graphs:
            inputs = tuple(tensor.clone(memory_format=torch.contiguous_format) for tensor in inputs)
            if shapes not in self._warmed_up_shapes or len(self._graphs) >= MAX_GRAPH_COUNT:
                self._warmed_up_shapes.add(shapes)
                self._run_eagerly(inputs)
                return
            self._graphs[shapes] = self._capture_graph(inputs), list(inputs)
        graph, static_inputs = self._graphs[shapes]
        for static_input, tensor in zip(static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        graph.replay()

    def _run_eagerly(self, inputs: tuple[Tensor, ...]) -> None:
        """Run on the capture stream, since cuBLAS allocates a workspace for each stream."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)

    def _capture_graph(self, inputs: tuple[Tensor, ...]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        gc_was_enabled = gc.isenabled()
        gc.disable()  # Freeing the graph of an earlier trial would invalidate this capture.
        try:
            # "thread_local" lets NCCL's watchdog thread query its events during the capture.
            with torch.cuda.graph(graph, self._memory_pool, self._stream, "thread_local"):
                self._function(*inputs)
        finally:
            if gc_was_enabled:
                gc.enable()
        return graph
