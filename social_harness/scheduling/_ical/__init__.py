"""Reads and writes iCalendar (RFC 5545).

`_document` finds the components and where each lies. `_zones`, `_recurrence` and `_series` work out when one
VEVENT occurs, and `_doubt` when one that cannot be read might. `_versions` settles those that share a UID,
and `_agenda` says what the whole document means to its owner.

`_fields` spells an event's details, `_writing` whole new events, and `_editing` changes to a document.
"""
