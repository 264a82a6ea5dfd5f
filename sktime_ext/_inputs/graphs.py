"""Undirected graphs, as an edge list, a sparse matrix or a networkx graph."""

from typing import Any

import numpy as np
from scipy import sparse

from .labels import read_labels


def read_graph(graph: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels of the vertices, and of each edge's ends in turn. Weights are ignored."""
    if sparse.issparse(graph):
        if graph.shape[0] != graph.shape[-1]:
            raise ValueError(f"A sparse graph must be square; got shape {graph.shape}.")
        return np.arange(graph.shape[0]), np.column_stack(graph.nonzero()).ravel()
    if hasattr(graph, "nodes"):
        ends = [end for edge in graph.edges() for end in edge]
        return read_labels(list(graph.nodes), "graph"), read_labels(ends, "graph")
    pairs = np.asarray(list(graph) if isinstance(graph, set) else graph).astype(object)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise ValueError(
            "graph must be a list of pairs of vertices, a sparse matrix or a networkx graph; got "
            f"shape {pairs.shape}. Pass an adjacency matrix as scipy.sparse.csr_array(matrix)."
        )
    labels = read_labels(pairs.ravel(), "graph")
    return labels, labels
