"""A made-up team on loopback, to show the inbox."""
