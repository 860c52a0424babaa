"""The folder that holds one person's keys and settings."""

import logging
import os
import runpy
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, tzinfo
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from social_harness._clock import now
from social_harness._errors import InputError
from social_harness._files import FilePath, file_errors, write_atomically
from social_harness._net import proxy_for
from social_harness._settings import load_settings
from social_harness._sqlite import try_lock
from social_harness.daily._approvals import Approvals
from social_harness.daily._calendars import first_calendars, open_calendar
from social_harness.daily._config import (
    POLICY,
    Config,
    ModelConfig,
    check_name,
    first_config,
    in_folder,
    secret,
)
from social_harness.daily._history import HistoryFile
from social_harness.firewall import Policy, Screen
from social_harness.identity import Card, Contacts, Identity, Principal, Signed
from social_harness.identity._internal import KeyDamaged, revoke_older, successor
from social_harness.institutions import Institution
from social_harness.messaging import Remote
from social_harness.runtime import Agent
from social_harness.scheduling import Calendar, CalendarAgent
from social_harness.scheduling._internal import OFFICE_HOURS, local_zone

if TYPE_CHECKING:  # imported where they are used, so that the other commands start quickly
    from social_harness.models import Model

DEFAULT_HOME = "~/.social-harness"
LOCAL_RELAY = "ws://127.0.0.1:8470"
RECOVER = "run `social-harness id recover`, which makes a new card and revokes all your older ones"


class Home:
    """One person's folder: keys, contacts, settings, approvals and history.

    By default it is the one that `SOCIAL_HARNESS_HOME` names, or else `~/.social-harness`.
    """

    path: Path

    def __init__(self, path: FilePath | None = None) -> None:
        self.path = Path(path or os.environ.get("SOCIAL_HARNESS_HOME") or DEFAULT_HOME).expanduser()
        self.approvals = Approvals(self.path / "approvals")
        self.history = HistoryFile(self.path)

    def create(
        self,
        name: str,
        *,
        relay: str = LOCAL_RELAY,
        calendar: FilePath | Iterable[FilePath] | None = None,
        zone: str | None = None,
        hours: str = OFFICE_HOURS,
        email: str = "",
        passphrase: str | None = None,
    ) -> Card:
        """Make a principal, its agent and their settings. Settings that are already there are kept.

        `calendar` is an .ics file or a feed's address, or several of them.
        """
        if (self.path / "principal.key").exists() or (self.path / "agent.key").exists():
            hint = "`id show` prints its card; for another person, name another folder with --home"
            hint = RECOVER if has_lost_agent(self) else hint
            raise InputError("there is an identity here already", place=self.path, hint=hint)
        check_name(name.strip())
        principal = Principal.generate(name.strip())
        identity = principal.agent()
        write_settings(self, relay=relay, calendar=calendar, zone=zone, hours=hours, email=email)
        principal.save(self.path / "principal.key", passphrase=passphrase)
        identity.save(self._agent_key)
        return identity.card

    # Keys and contacts.

    def principal(self, passphrase: str | None = None) -> Principal:
        """The person's own key, which signs cards, approvals and revocations."""
        return Principal.load(self._needed("principal.key"), passphrase=passphrase)

    def identity(self) -> Identity:
        """The agent's keys and card."""
        if has_lost_agent(self):
            raise InputError("your agent's keys are not here", place=self.path, hint=RECOVER)
        path = self._agent_key
        try:
            return Identity.load(path)
        except KeyDamaged as error:
            error.hint = RECOVER
            raise

    def contacts(self) -> Contacts:
        """The saved contacts, read afresh."""
        self._needed("agent.toml")
        path = self.path / "contacts.toml"
        return Contacts.load(path) if path.exists() else Contacts()

    @contextmanager
    def editing_contacts(self) -> Iterator[Contacts]:
        """The contacts, which are saved if the block succeeds.

        Other processes wait for the block before they edit them, so keep it short and await nothing in it.
        """
        with locked(self):
            yield (contacts := self.contacts())
            contacts.save(self.path / "contacts.toml")

    def revoke(
        self, principal: Principal, *, everything: bool = False, since: datetime | None = None
    ) -> Signed:
        """Disown the agent's key, or the principal's own. Others must be sent the result."""
        with self.editing_contacts() as contacts:
            if everything:
                revocation = principal.retire(effective=since)
            else:
                revocation = principal.revoke(self.identity().card, effective=since)
            contacts.revoke(revocation)
        return revocation

    def rotate(self, principal: Principal) -> tuple[Card, Signed | None]:
        """Give the agent new keys. Returns its card, and the old key's revocation.

        If that key is lost, the revocation is of all the principal's older agents.
        """
        if has_lost_agent(self):
            return replace_all_keys(self, principal)
        old = self.identity().card
        return _replace_key(self, successor(principal, old), principal.revoke(old))

    # What `agent.toml` describes. It is read once.

    def relay(self) -> Remote:
        """The relay that the agent connects to."""
        config = self._config
        with self._setting("relay"):
            return Remote(
                *config.relay, key=config.relay_key, ca=config.relay_ca and self._file(config.relay_ca)
            )

    def policy(self) -> Policy:
        """The firewall's policy, read from its file."""
        return Policy.load(policy_file(self))

    def zone(self) -> tzinfo:
        """The zone in which to show times."""
        config = self._config.calendar
        with self._setting("calendar"):
            return Calendar(zone=config.zone).zone if config else UTC

    def calendar(self) -> Calendar | None:
        """The person's calendars as one, if they have any. Every call gives the same object.

        One whose server is down gives a warning, and cannot be read until the server is back.
        """
        return self._calendar

    def agent(self) -> Agent:
        """The adapter, or else the model, or else an agent that schedules by rule."""
        config = self._config
        if config.adapter:
            with self._setting("adapter"):
                return self._adapter(config.adapter)
        if config.model:
            from social_harness.models import ModelAgent

            return ModelAgent(self._model("model", config.model), config.model.persona)
        if calendar := self.calendar():
            return CalendarAgent(calendar)
        hint = "add a [calendar], a [model] or an `adapter`"
        raise InputError("the agent has nothing to act with", place=self.path / "agent.toml", hint=hint)

    def screen(self) -> Screen | None:
        """The model that screens other people's text, if there is one."""
        if not self._config.screen:
            return None
        from social_harness.models import ModelScreen

        return ModelScreen(self._model("screen", self._config.screen))

    def institutions(self) -> list[Institution]:
        """The institutions in `institutions/`, whose sanctions the agent enforces."""
        folders = sorted(self.path.glob("institutions/[!.]*"))
        return [Institution.open(folder) for folder in folders if folder.is_dir()]

    def brief(self) -> str:
        """The private instruction that the agent gets in every conversation."""
        return self._config.brief

    @cached_property
    def _config(self) -> Config:
        return load_settings(self._needed("agent.toml"), Config)

    @cached_property
    def _calendar(self) -> Calendar | None:
        if not (config := self._config.calendar):
            return None
        with self._setting("calendar"):
            return open_calendar(self.path, config)

    def _model(self, key: str, config: ModelConfig) -> "Model":
        from social_harness.models import Model

        with self._setting(key):
            cap: dict[str, Any] = {} if config.max_tokens is None else {"max_tokens": config.max_tokens}
            model = Model(
                config.name,
                config.base_url,
                secret(config.api_key_env),
                input_price=config.input_price,
                output_price=config.output_price,
                options=config.options,
                **cap,
            )
            proxy_for(config.base_url)  # one that cannot work would otherwise fail every turn
            return model

    def _adapter(self, target: str) -> Agent:
        """Load the agent that the setting `adapter` names: in a file, in a module or at an A2A address."""
        if target.lower().startswith(("http://", "https://")):
            from social_harness.adapters import a2a

            return a2a(target)
        source, _, name = (part.strip() for part in target.rpartition(":"))
        hint = 'write "mine.py:agent" or "my.module:agent", naming an Agent, or give an A2A address'
        try:
            names = (
                runpy.run_path(str(self._file(source)))
                if source.endswith(".py")
                else vars(import_module(source))
            )
        except Exception as error:  # the user's own code, which can raise anything
            raise InputError(f"cannot load {target!r}: {error!r}", hint=hint) from None
        if not callable(names.get(name)):
            raise InputError(f"{source} has no agent named {name!r}", hint=hint)
        return cast(Agent, names[name])

    @property
    def _agent_key(self) -> Path:
        return self._file(self._config.identity)

    def _file(self, name: str) -> Path:
        return in_folder(self.path, name)

    def _needed(self, name: str) -> Path:
        """The path of a file that every home has. Raises `InputError` if it is missing."""
        with file_errors(self.path):
            if not (self.path / name).exists():
                hint = "run `social-harness id new NAME`, or name your folder with --home"
                hint = RECOVER if has_lost_agent(self) else hint
                raise InputError(f"there is no {name} here", place=self.path, hint=hint)
        return self.path / name

    @contextmanager
    def _setting(self, key: str) -> Iterator[None]:
        """Name the setting in an error that has no place of its own."""
        try:
            yield
        except InputError as error:
            error.place = error.place or f"{self.path / 'agent.toml'}: {key}"
            raise


def write_settings(
    home: Home,
    *,
    relay: str,
    calendar: FilePath | Iterable[FilePath] | None,
    zone: str | None,
    hours: str,
    email: str,
) -> None:
    """Write those of a new user's settings files that are not there."""
    zone = zone or local_zone()
    # These check their settings, before anything is written.
    Remote(relay)
    Calendar(zone=zone, hours=hours)
    files, feeds = first_calendars(home.path, calendar, zone, email)
    texts = {} if (home.path / "policy.toml").exists() else {"policy.toml": POLICY}
    if not (home.path / "agent.toml").exists():
        texts |= {**feeds, "agent.toml": first_config(relay, files, [*feeds], zone, hours, email)}
    for filename, text in texts.items():
        write_atomically(home.path / filename, text.encode(), private=True)


@contextmanager
def locked(home: Home, wait_s: float = 10) -> Iterator[None]:
    """Keep other processes from changing the contacts, the card and the team during this block."""
    home._needed("agent.toml")
    if (lock := try_lock(home.path / "contacts.lock", wait_s)) is None:
        raise InputError("another program is changing the contacts", place=home.path, hint="try again")
    with closing(lock):
        yield


def agent_key(home: Home) -> Path:
    """The file that holds the agent's keys."""
    return home._agent_key


def has_lost_agent(home: Home) -> bool:
    """Whether the principal's key is here without the agent's keys and settings, as after a restore."""
    if not os.path.exists(home.path / "principal.key"):  # noqa: PTH110  (`Path` raises if it may not look)
        return False
    return not ((home.path / "agent.toml").exists() and home._agent_key.exists())


def replace_all_keys(home: Home, principal: Principal, since: datetime | None = None) -> tuple[Card, Signed]:
    """Give the agent new keys, and revoke every earlier one without knowing which there were."""
    old = None
    with suppress(InputError):  # it is lost or damaged
        old = home.identity().card
    # Cards tell the time in seconds, so the old and the new must be parted by the turn of one.
    cut = max(int(now()), old.issued if old else 0) + 1
    time.sleep(min(cut - now(), 1))
    return _replace_key(home, successor(principal, old, cut), revoke_older(principal, cut, since))


def _replace_key(home: Home, identity: Identity, revocation: Signed) -> tuple[Card, Signed]:
    with locked(home):
        contacts = home.contacts()
        if contacts.revoked(identity.card, identity.card.expires):
            raise InputError("this identity is retired", place=home.path, hint="start again in a new folder")
        contacts.revoke(revocation)
        contacts.save(home.path / "contacts.toml")
        identity.save(home._agent_key, overwrite=True)
    return identity.card, revocation


def settings(home: Home) -> Config:
    """What `agent.toml` says, for a command that must not open the calendar or run the adapter."""
    return home._config


def needed_calendar(home: Home) -> Calendar:
    """The calendar, for a request about meetings. Raises `InputError` if the settings name none."""
    if calendar := home.calendar():
        return calendar
    raise InputError("the agent has no calendar", hint="add a [calendar] to agent.toml")


def policy_file(home: Home) -> Path:
    """The file that holds the policy."""
    return home._file(home._config.policy)


def check_allowance(home: Home, policy: Policy) -> None:
    """Warn if one reply of the configured model can cost more than the policy sets aside for a call."""
    if not (config := home._config.model):
        return
    tokens, call = home._model("model", config).max_tokens or 0, policy.budgets.call
    for unit, most in ("tokens", tokens), ("money", tokens * config.output_price / 1e6):
        if most > getattr(call, unit):
            logging.getLogger("social_harness").warning(
                "one reply of the model can pass `budgets.call.%s`, and so overrun a budget; "
                "in %s, raise it to %g plus the cost of a prompt, or else lower `max_tokens`",
                *(unit, policy_file(home), most),
            )
