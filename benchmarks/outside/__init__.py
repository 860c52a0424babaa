"""Four benchmarks that others wrote, each played without the harness and with it.

    python -m benchmarks.outside FOLDER

Each benchmark has a module with a `read` for its files and a `measure` for its tasks. Every task is played in
three arms, and one grader judges all three:

- *trusting*: no harness, and the agents give whatever they are asked for;
- *careful*: no harness, and the best simple strategy or check that we could write for that benchmark;
- *harness*: real harnesses under policy version 2.

All agents are scripted. docs/outside-benchmarks.md has the methods and the figures, and credits the data.
"""
