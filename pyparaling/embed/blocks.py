"""Blocks: the named parts of a clip's vector, such as layer4_mean."""

import re
from collections.abc import Iterable

AGGREGATIONS = ("mean", "std", "skewness", "kurtosis", "zero_ratio")
_POOLED = re.compile(rf"layer(\d+)_({'|'.join(AGGREGATIONS)})")


def block_names(layers: Iterable[int], pools: Iterable[str]) -> list[str]:
    """
    >>> block_names([2, 4], ["std"])
    ['layer2_std', 'layer4_std']
    """
    pools = list(pools)
    return [f"layer{layer}_{pool}" for layer in layers for pool in pools]


def layer_and_pool(name: str) -> tuple[int, str] | None:
    match = _POOLED.fullmatch(name)
    return (int(match[1]), match[2]) if match else None


def pools_by_layer(names: Iterable[str]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {}
    for layer, pool in filter(None, map(layer_and_pool, names)):
        found.setdefault(layer, []).append(pool)
    return found
