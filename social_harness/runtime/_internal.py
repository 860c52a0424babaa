"""What the other packages may use of `runtime`, beside its public names. It is no promise to users."""

from social_harness.runtime._arguments import Roles, Who
from social_harness.runtime._attachments import InSight
from social_harness.runtime._backstage import (
    carries_out,
    contested,
    policy_of,
    reconnect,
    relay_trouble,
    shows_facts,
    sibling,
    unfinished,
)
from social_harness.runtime._collectives import Shape
from social_harness.runtime._factless import without_facts
from social_harness.runtime._opening import card_of, for_a_model, is_us, several, speaks_for_principal
from social_harness.runtime._pages import read_page
from social_harness.runtime._prompt import is_own_word, schema_beside_prompt, write_options
from social_harness.runtime._surroundings import remembers, vocabulary
from social_harness.runtime._tools import is_tool_refusal, read_attachment, without_tools
from social_harness.runtime._values import as_json, to_wire

__all__ = [
    "InSight",
    "Roles",
    "Shape",
    "Who",
    "as_json",
    "card_of",
    "carries_out",
    "contested",
    "for_a_model",
    "is_own_word",
    "is_tool_refusal",
    "is_us",
    "policy_of",
    "read_attachment",
    "read_page",
    "reconnect",
    "relay_trouble",
    "remembers",
    "schema_beside_prompt",
    "several",
    "shows_facts",
    "sibling",
    "speaks_for_principal",
    "to_wire",
    "unfinished",
    "vocabulary",
    "without_facts",
    "without_tools",
    "write_options",
]
