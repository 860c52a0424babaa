"""Builds a person's one `Calendar` from the files, servers and feeds that their settings name."""

import logging
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from social_harness import scheduling
from social_harness._errors import InputError
from social_harness._files import FilePath, read_text
from social_harness.daily._config import (
    CalendarConfig,
    FurtherConfig,
    MailConfig,
    SourceConfig,
    check_name,
    in_folder,
    secret,
)
from social_harness.scheduling import Calendar, CalendarFile
from social_harness.scheduling._internal import tolerating_outages

_OWN_FILE = "calendar.ics"
_MAIL_RECORD = "invitations.json"
_ADDRESS = re.compile(r"\s*[a-zA-Z]{2,}:/")  # one letter is a drive, and a `Path` keeps only one slash

log = logging.getLogger("social_harness")


def open_calendar(folder: Path, config: CalendarConfig) -> Calendar:
    """The calendar that `[calendar]` describes. A wrong setting raises, and a server that is down warns."""
    owner: dict[str, Any] = {"zone": config.zone, "email": config.email}
    names = "hours", "prefer", "buffer", "notice", "daily_cap", "movable"
    wishes = {name: getattr(config, name) for name in names}
    with tolerating_outages():
        if not (config.also or config.mail):
            return _source(folder, config, owner | wishes)
        sources = [_source(folder, each, owner) for each in (config, *config.also)]
    mail = open_mail(config.mail, folder) if config.mail else None
    combined = scheduling.CombinedCalendar(sources, mail=mail, **owner, **wishes)
    if config.file and not mail and any(each.is_feed for each in config.also):
        _warn_of_no_mail()
    return combined


def first_calendars(
    folder: Path, given: FilePath | Iterable[FilePath] | None, zone: str, email: str
) -> tuple[list[str], dict[str, str]]:
    """Check a new user's calendars. Returns the files, and each feed's address by the file to keep it in."""
    several = [given] if isinstance(given, str | os.PathLike) else given or ()
    names = list(dict.fromkeys(os.fspath(each) for each in several))
    feeds = [name.strip() for name in names if _ADDRESS.match(name)]
    files = []
    for name in (name for name in names if not _ADDRESS.match(name)):
        check_name(name)
        files.append(str(in_folder(Path.cwd(), name)))
        CalendarFile(files[-1], zone=zone, email=email)
    with tolerating_outages():
        for address in feeds:
            scheduling.CalendarFeed(address, zone=zone, email=email)
    if not files:  # a misspelt path must not turn into an empty calendar, so only our own is made
        CalendarFile(folder / _OWN_FILE, zone=zone, email=email, create=True)
    if feeds:
        _warn_of_no_mail()
    return files or [_OWN_FILE], {f"feed-{number}.url": f"{url}\n" for number, url in enumerate(feeds, 1)}


def _source(folder: Path, config: SourceConfig, settings: dict[str, Any]) -> Calendar:
    if config.file:
        if _ADDRESS.match(config.file):  # which the error for a missing file would print
            hint = "a feed goes in a [[calendar.also]], by `feed_file` or `feed_env`; CalDAV has a `url`"
            raise InputError("`file` is an address, not a file", hint=hint)
        return CalendarFile(in_folder(folder, config.file), **settings)
    if isinstance(config, FurtherConfig) and config.is_feed:
        every: dict[str, Any] = {} if config.every is None else {"every": config.every}
        return scheduling.CalendarFeed(_feed_address(folder, config), **every, **settings)
    password, command = secret(config.password_env), config.token_command
    return scheduling.CalDAV(config.url, config.username, password, token_command=command, **settings)


def _feed_address(folder: Path, config: FurtherConfig) -> str:
    if _ADDRESS.match(config.feed_file or config.feed_env):
        hint = "keep it in a file that `feed_file` names, or in a variable that `feed_env` names"
        raise InputError("a feed's address is a secret, and does not belong in the settings", hint=hint)
    return secret(config.feed_env) or read_text(in_folder(folder, config.feed_file))


def open_mail(config: MailConfig, folder: Path) -> "scheduling.Mail":
    """The mail server, with a record in `folder` of the invitations that one recipient was sent."""
    login = config.username, secret(config.password_env)
    return scheduling.Mail(config.url, *login, sender=config.sender, record=folder / _MAIL_RECORD)


def _warn_of_no_mail() -> None:
    log.warning(
        "a feed is read-only, so bookings will not appear in the calendar that it comes from; "
        "to be sent each as an invitation, fill in [calendar.mail] in agent.toml"
    )
