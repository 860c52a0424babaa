"""People and agents without a harness: runs their stand-ins, and puts turns to them in plain words.

Nothing here knows how a guest is reached. A front end, such as the A2A gateway, brings that.
"""

from social_harness._guests._interview import Reply, interview
from social_harness._guests._stand_ins import StandIns
from social_harness._guests._words import Wording

__all__ = ["Reply", "StandIns", "Wording", "interview"]
