"""Calendars on CalDAV servers: `_webdav` makes the requests, and `_calendar` keeps a copy up to date."""

from social_harness.scheduling._caldav._calendar import CalDAV

__all__ = ["CalDAV"]
