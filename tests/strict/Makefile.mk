# The strict device, and the sweep of failing calls.
