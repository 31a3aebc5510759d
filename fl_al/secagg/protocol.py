"""Double masking: what a site does to its words, and how the server undoes it for the sum.

A site *deals* shares of two fresh secrets, *masks* its words with them, and then *reveals*, for
each dealer, its share of one: the self-mask seed of a survivor, or the mask key of a dropout.
It does all three with its neighbours in the sum's graph, whatever other keys it is sent.
"""

import hashlib
from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCMSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import Struct

from fl_al.privacy.stream import Stream
from fl_al.secagg import shamir
from fl_al.secagg.graph import Graph

_NONCE = bytes(12)  # each sealing key is for one sum, one dealer and one holder
_CHUNK = 2**13  # words of a mask drawn at once, so that they stay in the cache

type PublicKeys = Mapping[int, bytes]


class SumId(Struct, frozen=True):
    """Names one try at a step's sum. All keys and masks derive from it."""

    step: int
    nonce: bytes

    def graph(self, sites: int, honest: int) -> Graph:
        return Graph(sites, honest, self.step, self.nonce.hex())


class Deal(Struct, frozen=True):
    """A site's public mask key for one sum, and for each holder two shares and their digests."""

    mask_key: bytes
    sealed: dict[int, bytes]
    digests: dict[int, tuple[bytes, bytes]]


class Spoiled(Exception):
    """A site's well-formed garbage has made a sum impossible to open."""


def is_public_key(key: bytes) -> bool:
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(key))
    except ValueError:
        return False
    return True


def _derive(secret: bytes, *purpose: object) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=repr(purpose).encode()).derive(secret)


def _agree(own: X25519PrivateKey, peer: bytes, *purpose: object) -> bytes:
    return _derive(own.exchange(X25519PublicKey.from_public_bytes(peer)), *purpose)


def _digest(share: bytes) -> bytes:
    return hashlib.sha256(share).digest()[:16]


def _apply_mask(operation: np.ufunc, words: np.ndarray, key: bytes) -> None:
    stream = Stream(key)
    for start in range(0, len(words), _CHUNK):
        part = words[start : start + _CHUNK]
        operation(part, stream.words(len(part)), out=part)


def _add_pair_masks(words: np.ndarray, site: int, secret: bytes, peers: PublicKeys) -> None:
    """In place. Two sites draw the same mask: the lower id adds it and the higher subtracts."""
    own = X25519PrivateKey.from_private_bytes(secret)
    for peer, key in peers.items():
        if peer != site:
            _apply_mask(
                np.add if site < peer else np.subtract, words, _agree(own, key, "pair mask")
            )


class Party:
    """A site's side. It keeps no state: every key derives from `secret` and the sum's id."""

    def __init__(self, site: int, secret: bytes, sites: int, honest: int) -> None:
        self.site, self._secret, self._counts = site, secret, (sites, honest)
        self._channel = X25519PrivateKey.from_private_bytes(_derive(secret, "channel"))
        self.channel_key = self._channel.public_key().public_bytes_raw()

    def _own(self, purpose: str, id: SumId) -> bytes:
        return _derive(self._secret, purpose, id.step, id.nonce)

    def _seal(self, id: SumId, dealer: int, holder: int, peer_key: bytes) -> AESGCMSIV:
        return AESGCMSIV(_agree(self._channel, peer_key, id.step, id.nonce, dealer, holder))

    def may_mask(self, id: SumId, mask_keys: PublicKeys) -> bool:
        graph = id.graph(*self._counts)
        return len(graph.near(self.site, mask_keys)) >= graph.shares

    def may_reveal(self, id: SumId, dealers: Collection[int], survivors: Collection[int]) -> bool:
        graph = id.graph(*self._counts)
        known = set(graph.around(self.site)).intersection(dealers, survivors)
        return graph.suffice(survivors) and len(known) >= graph.shares

    def deal(self, id: SumId, channels: PublicKeys) -> Deal:
        graph, stream = id.graph(*self._counts), Stream(self._own("polynomials", id))
        channels = graph.near(self.site, channels)
        seeds = shamir.split(self._own("self mask", id), channels, graph.shares, stream)
        keys = shamir.split(self._own("mask key", id), channels, graph.shares, stream)
        mask_key = X25519PrivateKey.from_private_bytes(self._own("mask key", id)).public_key()
        return Deal(
            mask_key.public_bytes_raw(),
            {
                to: self._seal(id, self.site, to, key).encrypt(_NONCE, seeds[to] + keys[to], None)
                for to, key in channels.items()
            },
            {to: (_digest(seeds[to]), _digest(keys[to])) for to in channels},
        )

    def mask(self, id: SumId, mask_keys: PublicKeys, words: np.ndarray) -> np.ndarray:
        """Uint64 [size] to [size + 1]. The last word is zero, and checks the unmasking."""
        masked = np.append(words, np.uint64(0))
        _apply_mask(np.add, masked, self._own("self mask", id))
        peers = id.graph(*self._counts).near(self.site, mask_keys)
        _add_pair_masks(masked, self.site, self._own("mask key", id), peers)
        return masked

    def reveal(
        self,
        id: SumId,
        channels: PublicKeys,
        sealed: Mapping[int, bytes],
        survivors: Collection[int],
    ) -> dict[int, bytes]:
        """One share for each dealer. The caller must never name other survivors for this step."""
        shares, cut = {}, shamir.SHARE_BYTES
        for dealer, box in id.graph(*self._counts).near(self.site, sealed).items():
            with suppress(InvalidTag):
                both = self._seal(id, dealer, self.site, channels[dealer]).decrypt(
                    _NONCE, box, None
                )
                shares[dealer] = both[:cut] if dealer in survivors else both[cut:]
        return shares


def sound_shares(
    holder: int, shares: Mapping[int, bytes], deals: Mapping[int, Deal], survivors: Collection[int]
) -> dict[int, bytes]:
    """Those of a holder's revealed shares that match their dealers' digests."""
    return {
        dealer: share
        for dealer, share in shares.items()
        if dealer in deals
        and holder in deals[dealer].digests
        and _digest(share) == deals[dealer].digests[holder][dealer not in survivors]
    }


def unmask(
    total: np.ndarray,
    deals: Mapping[int, Deal],
    survivors: Collection[int],
    revealed: Mapping[int, Mapping[int, bytes]],
    graph: Graph,
) -> np.ndarray:
    """The sum of the survivors' words, from the `total` of their masked words."""
    total = total.copy()
    for dealer in deals:
        helpers = graph.near(dealer, revealed)
        sound = [(holder, shares[dealer]) for holder, shares in helpers.items() if dealer in shares]
        if len(sound) < graph.shares:
            raise Spoiled(f"too few sound shares of site {dealer}'s secret")
        secret = shamir.combine(dict(sound[: graph.shares]))
        if dealer not in survivors:
            peers = {s: deals[s].mask_key for s in graph.around(dealer) if s in survivors}
            _add_pair_masks(total, dealer, secret, peers)
        else:
            _apply_mask(np.subtract, total, secret)
    if total[-1]:
        raise Spoiled("the masks did not cancel")
    return total[:-1]
