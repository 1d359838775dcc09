"""The engine for responses whose likelihood is a sum over states, and so does not separate by factor.

::

    p(response | ability, speed) = engaged(speed) * sum over scores k of P_k(ability) * f_k(time | speed)
                                   + (1 - engaged(speed)) * p(response | a guess)

The sum has one term where the score is known, and one for each score where a time-out hides it or it is
missing. P comes from the table of any score part. A response with one term and no guessing is *separate*:
it adds a curve to each axis. The others are *coupled*, and are multiplied in over a window of the plane.
"""
