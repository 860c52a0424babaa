"""Monitors look through many conversations for patterns. They find grounds for a case, never proof."""
