"""The short spellings that public signatures use, for typed code that passes such values on."""

from social_harness._clock import Clock
from social_harness._conversation import Source, Status
from social_harness._files import FilePath
from social_harness._times import Duration
from social_harness.firewall._internal import Level
from social_harness.identity._internal import Known, Random
from social_harness.institutions._internal import Charge, Measure, Power
from social_harness.runtime._internal import Roles, Shape, Who
from social_harness.scheduling._internal import Interval, When

__all__ = [
    "Charge",
    "Clock",
    "Duration",
    "FilePath",
    "Interval",
    "Known",
    "Level",
    "Measure",
    "Power",
    "Random",
    "Roles",
    "Shape",
    "Source",
    "Status",
    "When",
    "Who",
]
