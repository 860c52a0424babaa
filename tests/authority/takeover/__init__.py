"""Gives a stranger full control of our model, and checks that it gets nothing beyond the policy.

One seed draws a policy (`policies`) and some conversations (`plans`). A real harness (`victim`) takes part
in them with an agent that does its worst (`puppet`), and crashes now and then. Afterwards `checks` judge what
the handlers did, what the peers received and what the principal read (`sentences`). They use none of the
firewall's code. `bugs` are planted to show that the checks can fail.

`python -m tests.authority.takeover 0 2000` runs 2,000 seeds.
"""
