"""What the models see of each node. Tensors are batches: graph, node, and perhaps one more axis."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .recipe import Encoding

EIGENVECTORS = 9
_UNLINKED = 3.0  # above every eigenvalue of a normalised Laplacian, so that padding sorts last


def node_features(tags: Tensor, node_id: Tensor, tag_id: Tensor) -> Tensor:
    """Tags left, the node's id and its lowest tag id. Ids lie between 0 and 1 at every size."""
    return torch.stack([tags.float().log1p(), node_id, tag_id * (tags > 0)], dim=-1)


def ranked_features(left: NDArray[np.int64], node_ids: NDArray, lowest_tags: NDArray) -> Tensor:
    """`node_features` of one graph, without the batch's axis. Tag ids count by their rank alone."""
    tag_ranks = np.where(left > 0, lowest_tags, np.inf).argsort().argsort()
    columns = (left, (node_ids + 1) / (len(left) + 1), (tag_ranks + 1) / (np.count_nonzero(left) + 1))
    return node_features(*torch.tensor(np.stack(columns), dtype=torch.float32))


def shuffled_ids(
    left: NDArray[np.int64], node_ids: NDArray, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """New node ids, and each host's lowest tag id: the least of one uniform draw for each of its tags."""
    return rng.permutation(node_ids), rng.beta(1, np.maximum(left, 1))


def positional_encoding(links: Tensor, encoding: Encoding) -> Tensor:
    """Section 6.4.4's encodings. For SPE, these are the eigenvectors and eigenvalues that the model takes."""
    degree = links.sum(-1, keepdim=True).float()
    if encoding == "none":
        return degree[..., :0]
    if encoding == "degree":
        return degree / degree.amax(1, keepdim=True).clamp(min=1)
    scale = degree.clamp(min=1).rsqrt()
    diagonal = torch.where(degree[..., 0] > 0, 1.0, _UNLINKED)
    values, vectors = torch.linalg.eigh(torch.diag_embed(diagonal) - scale * links * scale.mT)
    values = values * (values < 2.5)
    if encoding == "eigenvalues":
        return (values / values.amax(1, keepdim=True).clamp(min=1))[..., None]
    values, vectors = (torch.nn.functional.pad(part, (0, EIGENVECTORS)) for part in (values, vectors))
    above_zero = values > 1e-5
    first = above_zero.byte().argsort(descending=True, stable=True)[:, None, :EIGENVECTORS]
    first = first.expand(-1, links.shape[1], -1)
    values = (values * above_zero)[:, None].expand_as(vectors).gather(2, first)
    return torch.cat([vectors.gather(2, first) * (values > 0), values], dim=-1)


def for_ids(encoded: Tensor, node_id: Tensor, encoding: Encoding) -> Tensor:
    """The encoding once ids are shuffled. Eigenvalues belong to no node, so they go in order of id."""
    return encoded.gather(1, node_id.argsort().argsort()[..., None]) if encoding == "eigenvalues" else encoded
