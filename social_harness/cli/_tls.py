"""Loads the certificate of a command that serves a network."""

import ssl
import tempfile
from pathlib import Path

from social_harness._errors import InputError
from social_harness._files import read_text


def server_context(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """The TLS settings that --tls-cert and --tls-key give, or None if there is no certificate."""
    if key and not cert:
        raise InputError("--tls-key needs --tls-cert")
    return certify(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), cert, key) if cert else None


def certify(context: ssl.SSLContext, cert: Path, key: Path | None) -> ssl.SSLContext:
    """Load the certificate and its key into `context`, or say what is wrong with them."""

    def locked() -> str:
        raise InputError("the key needs a passphrase", place=key or cert, hint="give a copy that has none")

    pem = "\n".join(read_text(path) for path in (cert, key) if path)
    try:
        with tempfile.TemporaryDirectory() as private:  # OpenSSL reads only files, and only plain ones
            both = Path(private, "both.pem")
            both.write_text(pem, "utf-8")
            context.load_cert_chain(both, password=locked)
    except ssl.SSLError as error:
        mismatch = error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED")
        cause = "the key is not this certificate's" if mismatch else "no certificate and key were found"
        raise InputError(cause, place=cert, hint="give both in PEM form: --tls-cert and --tls-key") from None
    return context
