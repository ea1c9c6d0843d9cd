"""Ways to improve a policy in simulation.

`dagger`, `dagger_rounds` and the twins of episodes make better training data, and so change the
weights. `evolve` leaves the weights frozen, and changes the harness file around them.
"""
