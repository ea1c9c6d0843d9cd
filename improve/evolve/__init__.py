"""Improves a harness file from the failures of a frozen policy, in simulation.

The harness file lists the plugins around the policy. The policy's weights never change. A
*candidate* is one version of the harness file. The *champion* is the best candidate so far, and at
first it is the file that the run starts with. Each round of `search` does this:

1. Find where each failed episode first went wrong (`failure_analysis`).
2. Propose a new candidate (`proposer`). `builtin_proposer` chooses among the fixes in
   `suggestions`, and `hosted_proposer` asks a hosted model. Both may try an idea with *probes*:
   short runs from a snapshot just before a failure. `edits` limits what they may change.
3. Score the candidate on the *development* seeds.
4. If the candidate beats the champion on those seeds, compare the two on *confirmation* seeds,
   which have not been used before. If the candidate wins again, it is the new champion
   (`promotion`).
5. Store the candidate with its verdict (`history`).

After the last round, or when a budget is used up, `run` tests the champion once on the *held-out*
seeds, which the search never uses.

Start reading at `run.evolve`, which takes the `settings`. `sim_runner` runs every episode and
probe, and `cached_scorer` stores their results and counts their cost, so that a run can resume.
`folder` has the run's other files, and `log` prints a run.
"""
