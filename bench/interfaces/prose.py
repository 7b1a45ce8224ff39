"""Text that is different each time, so that nothing can be tuned to it."""

import random
from itertools import accumulate

_LETTERS = "etaoinshrdlucmfwypvbgk" * 3 + "éüñßж語"
_WORDS = ["".join(random.choices(_LETTERS, k=random.randint(2, 10))) for _ in range(5_000)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def prose(characters: int) -> str:
    """About this much, in lines of ten words."""
    words = random.choices(_WORDS, cum_weights=_ZIPF, k=max(1, characters // 7))
    return "\n".join(" ".join(words[at : at + 10]) for at in range(0, len(words), 10))
