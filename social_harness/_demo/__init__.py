"""A made-up team on loopback, to show the inbox."""

from social_harness._demo._stage import Inbox, running_demo

__all__ = ["Inbox", "running_demo"]
