"""Undirected graphs, as an edge list, a sparse matrix or a networkx graph."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from ..labels import read_labels


def read_graph(graph: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels of the vertices, and of each edge's ends in turn. Weights are ignored."""
    if sparse.issparse(graph):
        if graph.shape[0] != graph.shape[-1]:
            raise ValueError(f"A sparse graph must be square; got shape {graph.shape}.")
        return np.arange(graph.shape[0]), np.column_stack(graph.nonzero()).ravel()
    if hasattr(graph, "adjacency"):
        # Its `nodes` and `edges` would cache views in the graph, which skops then cannot save.
        ends = [end for node, near in graph.adjacency() for other in near for end in (node, other)]
        return read_labels(list(graph), "graph"), read_labels(ends, "graph")
    pairs = np.array(list(graph) if isinstance(graph, set) else plain_graph(graph), object)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise ValueError(
            "graph must be a list of pairs of vertices, a sparse matrix or a networkx graph; got "
            f"shape {pairs.shape}. Pass an adjacency matrix as scipy.sparse.csr_array(matrix)."
        )
    labels = read_labels(pairs.ravel(), "graph")
    return labels, labels


def plain_graph(graph: Any) -> Any:
    """Return a table of edges as a list of pairs, which every way of saving can load again."""
    if nw.dependencies.is_into_dataframe(graph):
        return nw.from_native(graph, eager_only=True).rows()
    return graph
