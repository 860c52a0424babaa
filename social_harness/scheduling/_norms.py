"""The names of the bundled norms that the scheduling code plays."""

MEETING = "meeting"
SERIES = "meeting-series"
PROPOSAL = "meeting-proposal"
ROLL_CALL = "meeting-roll-call"
NOTICE = "meeting-notice"

# Members with the first release know only these.
POLL = "group-meeting"
RESCHEDULE = "reschedule"
CANCEL = "cancel"
