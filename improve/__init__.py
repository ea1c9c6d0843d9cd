"""Ways to improve a policy in simulation.

`dagger` and `dagger_rounds` collect corrections from an expert. `twins` copies episodes with other
instructions. Both methods make better training data, and so change the policy's weights. `evolve`
does not change the weights. It changes the harness file, which lists the plugins around the policy.
"""
