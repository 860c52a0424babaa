"""Says in plain words what a policy allows at worst, for `social-harness policy check`."""
