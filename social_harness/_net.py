"""Facts about network addresses."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Whether traffic to this host name or address stays on this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
