"""Makes a form for each act on a turn's menu, and reads a move from what was sent.

The forms come from the turn's JSON Schema alone, so they suit any norm. They check only what is needed to
make a value; the norm and the firewall judge the move. A shape with no widget of its own is typed as JSON.
"""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from typing import Any, Literal
from urllib.parse import quote

from social_harness._clock import now
from social_harness._errors import InputError, Invalid
from social_harness._inbox._grid import Week, weeks_of
from social_harness._inbox._rendering import Posted, words
from social_harness._json import decode
from social_harness._schemas import alternatives_in
from social_harness._times import STAMP, moment, stamp

DEPTH_MAX = 4

Kind = Literal["fixed", "one", "some", "text", "number", "moment", "lines", "group", "file", "json"]

_BLANK: Any = object()  # what is read of a field that was left empty
_SCALARS = "string", "integer", "number"


class Unreadable(Exception):
    """What was typed or ticked makes no value."""


@dataclass(frozen=True)
class Widget:
    """One field of a form. `name` is its path in the move, and `shape` is its schema."""

    kind: Kind
    name: str
    label: str
    shape: Mapping[str, Any]
    required: bool = True
    nullable: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    """By the text that stands for each in the form. That is ASCII, which a browser sends back unchanged."""
    parts: Mapping[str, "Widget"] = field(default_factory=dict)

    @property
    def needed(self) -> bool:
        """Whether it must be filled in."""
        return self.required and not self.nullable

    @property
    def help(self) -> str:
        text = self.shape.get("description", "")
        return text if isinstance(text, str) and self.kind != "moment" else ""

    @property
    def needs_a_file(self) -> bool:
        return self.needed and (self.kind == "file" or any(each.needs_a_file for each in self.parts.values()))

    @property
    def asks_nothing(self) -> bool:
        return self.kind == "fixed" or (
            self.kind == "group" and all(p.asks_nothing for p in self.parts.values())
        )

    def weeks(self, zone: tzinfo) -> list[Week]:
        """The options as grids, if they are all times."""
        return weeks_of(self.options.items(), zone) if all(map(_is_time, self.options.values())) else []

    def read(self, posted: Posted, zone: tzinfo) -> Any:
        """The field's value in a form that was sent. Raises `Unreadable` if there is none that will do."""
        value = self._value(posted, zone)
        if not self.required:
            return _BLANK if value == [] and self.kind in ("some", "lines") else value
        if value is not _BLANK:
            return value
        if self.nullable:
            return None
        raise Unreadable(f"{self.label}: this needs an answer.")

    def _value(self, posted: Posted, zone: tzinfo) -> Any:
        text = posted.get(self.name, "")
        match self.kind:
            case "fixed":
                return self.shape["const"]
            case "some":
                return [self._option(each) for each in dict.fromkeys(posted.getlist(self.name))]
            case "lines":
                item = self.shape["items"]
                return [self._scalar(line.strip(), item) for line in text.split("\n") if line.strip()]
            case "group" if self.needed or self._is_touched(posted):
                values = {key: part.read(posted, zone) for key, part in self.parts.items()}
                return {key: value for key, value in values.items() if value is not _BLANK}
            case _ if not text.strip() or self.kind in ("group", "file"):
                return _BLANK
            case "one":
                return self._option(text)
            case "moment":
                with suppress(InputError, OverflowError):
                    return stamp(moment(text, zone))
                raise Unreadable(f"{self.label}: write the time like 2027-03-16 15:00.")
            case "json":
                return self._json(text)
        return self._scalar(text, self.shape)

    def _is_touched(self, posted: Posted) -> bool:
        return any(text.strip() for name, text in posted.multi_items() if name.startswith(f"{self.name}/"))

    def _option(self, text: str) -> Any:
        if text not in self.options:
            raise Unreadable(f"{self.label}: one of your choices is not on offer any more. Choose again.")
        return self.options[text]

    def _scalar(self, text: str, shape: Mapping[str, Any]) -> Any:
        if shape["type"] == "string":
            return text
        with suppress(ValueError):
            return int(text)
        with suppress(ValueError):
            if math.isfinite(number := float(text)) and (shape["type"] == "number" or number.is_integer()):
                return number if shape["type"] == "number" else int(number)
        wanted = "a number, such as 12.50" if shape["type"] == "number" else "a whole number"
        raise Unreadable(f"{self.label}: this must be {wanted}.")

    def _json(self, text: str) -> Any:
        try:
            return decode(text, object)
        except Invalid as error:
            if not self.shape.keys() - {"title", "description"}:  # any value will do, so words do too
                return text
            raise Unreadable(f"{self.label}: {error}.") from None


def forms_of(schema: Mapping[str, Any]) -> dict[str, Widget]:
    """For each act of a turn's schema, the group of its fields."""
    forms = {}
    for option in schema["anyOf"]:
        fields = dict(option["properties"])
        act = fields.pop("act")["const"]
        forms[act] = _group(Widget("group", quote(act, safe=""), words(act), option), fields, 0)
    return forms


def offer_of(times: list[str]) -> Widget:
    """The times of a request for approval, of which a person may keep only some."""
    return Widget("some", "times", "Times that you offer", {}, options=_options(times))


def _group(widget: Widget, properties: Mapping[str, Any], depth: int) -> Widget:
    required = widget.shape.get("required", ())
    parts = {
        key: _shaped(
            Widget("json", f"{widget.name}/{quote(key, safe='')}", _label(key), {}, key in required),
            shape,
            depth + 1,
        )
        for key, shape in properties.items()
    }
    return replace(widget, kind="group", parts=parts)


def _shaped(widget: Widget, shape: Any, depth: int) -> Widget:
    """The widget with the kind that suits a schema."""
    if not isinstance(shape, Mapping):
        return widget
    widget, kind, items = replace(widget, shape=shape), shape.get("type"), shape.get("items")
    if (other := _besides_null(shape)) is not None:
        return _shaped(replace(widget, nullable=True), other, depth)
    if (values := _choices(shape)) is not None:
        if len(values) == 1 and widget.needed:
            return replace(widget, kind="fixed", shape={"const": values[0]})
        return replace(widget, kind="one", options=_options(values))
    if kind == "array" and shape.get("maxItems") == 0:
        return replace(widget, kind="some")
    if kind == "array" and isinstance(items, Mapping):
        if (values := _choices(items)) is not None and shape.get("uniqueItems"):
            return replace(widget, kind="some", options=_options(values))
        return replace(widget, kind="lines") if items.get("type") in _SCALARS and values is None else widget
    if kind == "string":
        is_moment = shape.get("format") == "date-time" or widget.help.startswith("In UTC, like")
        return replace(widget, kind="moment" if is_moment else "text")
    if kind in _SCALARS:
        return replace(widget, kind="number")
    if kind == "object" and widget.help == "An attachment.":
        return replace(widget, kind="file")
    if kind == "object" and shape.get("properties") and depth < DEPTH_MAX:
        return _group(widget, shape["properties"], depth)
    return widget


def _besides_null(shape: Mapping[str, Any]) -> Any:
    """The other half of a schema that is one thing or null."""
    forms, null = shape.get("anyOf", ()), {"type": "null"}
    return next((form for form in forms if form != null), None) if len(forms) == 2 and null in forms else None


def _choices(shape: Mapping[str, Any]) -> list[Any] | None:
    """All the values that a schema allows, if it lists them or is of a type that has only one or two."""
    if (values := alternatives_in(dict(shape))) is not None:
        return list(values)
    if len(forms := shape.get("anyOf", ())) == 1 and isinstance(forms[0], Mapping):
        return _choices(forms[0])
    if shape.get("type") == "null":
        return [None]
    return [True, False] if shape.get("type") == "boolean" else None


def _options(values: list[Any]) -> dict[str, Any]:
    return {json.dumps(value): value for value in values}


def without_the_past(widget: Widget) -> Widget:
    """The widget without the times that have gone by, since a turn may have waited for days."""
    coming = {
        text: value
        for text, value in widget.options.items()
        if not (widget.kind == "some" and _is_time(value) and value <= stamp(now()))
    }
    return replace(widget, options=coming, parts={k: without_the_past(p) for k, p in widget.parts.items()})


def _is_time(value: Any) -> bool:
    with suppress(ValueError):
        return isinstance(value, str) and bool(STAMP.fullmatch(value) and datetime.fromisoformat(value))
    return False


def _label(key: str) -> str:
    """What a field is called on the page. Two names in the bundled norms would puzzle a person."""
    return {"value": "Your answer", "free": "Times that suit you"}.get(key) or words(key)
