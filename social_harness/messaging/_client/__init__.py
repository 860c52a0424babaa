"""A member's way to a relay server."""
