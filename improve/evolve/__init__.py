"""Improves a harness file from the failures of a frozen policy, in simulation.

A *candidate* is one version of the harness file. The *champion* is the best candidate so far, and
at first it is the file that the run starts with. Each round of `search` does this:

1. Find where each failed episode first went wrong (`failure_analysis`).
2. Propose a new candidate (`proposer`). `builtin_proposer` chooses among the fixes in
   `suggestions`, and `hosted_proposer` asks a hosted model. Both may try an idea with *probes*:
   short runs from a snapshot just before a failure. `edits` limits what they may change.
3. Score the candidate on the *development* seeds.
4. If it beats the champion there, compare the two on fresh *confirmation* seeds. If it wins
   again, it is the new champion (`promotion`).
5. Store the candidate with its verdict (`history`).

When the rounds or a budget run out, `run` tests the champion once on the *held-out* seeds.

Start reading at `run.evolve`, which takes the `settings`. `sim_runner` runs every episode and
probe, and `cached_scorer` stores their results and counts their cost, so that a run can resume.
`folder` has the run's other files, and `log` prints a run.
"""
