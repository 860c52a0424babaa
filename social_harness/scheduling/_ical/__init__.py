"""Reads and writes iCalendar (RFC 5545).

`_document` finds the components and where each lies. `_zones`, `_recurrence` and `_series` work out when one
event occurs, and `_agenda` what the whole document means to its owner. `_writing` spells our own events.
"""
