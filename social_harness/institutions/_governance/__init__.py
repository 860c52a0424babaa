"""Charters, the decisions made under them, and the sanctions that those order."""
