"""The guard for time: calendars, rooms, and whatever else a `Resource` keeps."""
