"""Calendars on CalDAV servers.

`_webdav` makes the requests with the `_credentials`, `_discovery` finds the calendar, `_calendar` keeps a
copy of it, and `_writes` changes it.
"""

from social_harness.scheduling._caldav._calendar import CalDAV

__all__ = ["CalDAV"]
