"""The seeded orders in which images are sampled."""

import hashlib
import unicodedata
from collections.abc import Sequence

import numpy as np

_AUTHORS_SEED = 1234


def hashed_order(keys: Sequence[str], seed: int) -> list[int]:
    """Indices by a hash of seed and key, so that no item's place depends on which others exist."""
    texts = (unicodedata.normalize("NFC", f"{seed}/{key}") for key in keys)
    hashes = [hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in texts]
    return sorted(range(len(keys)), key=hashes.__getitem__)


def authors_order(count: int, seed: int) -> list[int]:
    """`torch.randperm(count)` under the seed 1234 + `seed`, as in the ReST authors' code.

    It is spelt out, since saved embeddings are sampled again where torch is not installed.
    """
    twister = np.random.RandomState((_AUTHORS_SEED + seed) % 2**32)
    order = list(range(count))
    for place, number in enumerate(twister.randint(2**32, size=count, dtype=np.uint32).tolist()):
        other = place + number % (count - place)
        order[place], order[other] = order[other], order[place]
    return order
