"""The experiments of "Agentic Societies Need a Social Harness", with and without the harness."""
