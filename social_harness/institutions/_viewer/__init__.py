"""Shows a review to people: its wording, and a self-contained web page."""
