"""Blocks. A block is the vector of one layer and one pooling function, and has a name such as layer4_mean."""

import re
from collections.abc import Iterable

AGGREGATIONS = ("mean", "std", "skewness", "kurtosis", "zero_ratio")
XVECTOR = "xvector"
_BLOCK_NAME = re.compile(rf"layer(\d+)_({'|'.join(AGGREGATIONS)})")


def block_names(layers: Iterable[int], pools: Iterable[str]) -> list[str]:
    """Name the block of every layer with every pooling function.

    >>> block_names([2, 4], ["std"])
    ['layer2_std', 'layer4_std']
    """
    pools = list(pools)
    return [f"layer{layer}_{pool}" for layer in layers for pool in pools]


def layer_and_pool(name: str) -> tuple[int, str] | None:
    """Parse a block's name. Return None for a block that is not pooled from a layer, such as an x-vector."""
    match = _BLOCK_NAME.fullmatch(name)
    return (int(match[1]), match[2]) if match else None


def pools_by_layer(names: Iterable[str]) -> dict[int, list[str]]:
    pools_of: dict[int, list[str]] = {}
    for layer, pool in filter(None, map(layer_and_pool, names)):
        pools_of.setdefault(layer, []).append(pool)
    return pools_of


def numbered_columns(block: str, width: int) -> list[str]:
    return [f"{block}_{unit}" for unit in range(width)]
