"""The likelihood of a test with the persons integrated out.

Log times are Gaussian in speed, so speed integrates in closed form unless a time is censored. Ability,
and Bi-HM's general factor, integrate by the trapezoid rule on an even grid. Each evaluation lays its own
grid from the parameters: the spacing follows the sharpest posterior that any person can have, and the
range grows until no person has weight at an edge.

The general engine hands the same kernel its nodes and table, which PyTensor builds from any score part.

A gradient is the posterior mean of the gradient with the persons known (Fisher's identity), so the
integrals return only each person's moments and the posterior weight on each tabled probability.
"""
