"""Checks transcripts offline, alone and together, and cuts evidence out of them."""
