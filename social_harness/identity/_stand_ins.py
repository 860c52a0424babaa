"""Stand-ins: principals whose keys a host holds for guests who have none."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from social_harness._errors import InputError, Invalid
from social_harness.identity._cards import Card, Chain, Grant, Hosting
from social_harness.identity._holders import Identity
from social_harness.identity._keys import Key


async def stand_in(host: Identity, guest: str, name: str) -> Identity:
    """The stand-in of the guest whose lasting id is `guest`. Its card bears `name`.

    Its keys follow from that id and the host's own, so nothing is stored, and a restart changes nothing.
    They follow from the host's decryption key, since its signing key may be kept where we cannot read it.
    """

    def secret(use: str) -> bytes:
        info = f"social-harness/1/stand-in/{use}\n{guest}".encode(errors="surrogatepass")
        return HKDF(SHA256(), 32, None, info).derive(host.decryption_key.private_bytes_raw())

    principal, agent = Key(secret("principal")), Key(secret("agent"))
    decryption_key = X25519PrivateKey.from_private_bytes(secret("decryption"))
    grant = Grant(
        principal=principal.id,
        agent=agent.id,
        encryption_key=decryption_key.public_key().public_bytes_raw(),
        name=name,
        scopes=tuple(sorted(host.card.scopes)),
        issued=host.card.issued,
        expires=host.card.expires,
        host=await host.asign(Hosting(principal.id, host.card.chain)),
    )
    try:
        return Identity(agent, decryption_key, Card.verify(Chain((principal.sign(grant),))))
    except Invalid as error:
        raise InputError(f"cannot make a stand-in for {name!r:.70}: {error}") from None
