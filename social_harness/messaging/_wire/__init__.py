"""What members and relays both know: entries, logs, sealing, and the frames that carry them."""
