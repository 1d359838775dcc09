"""Times by score and rapid guessing: the smallest bulk ESS per CPU second, ours beside textbook PyMC's.

The measure is that of `sampling.py`. The peer runs PEER_CHAINS chains, one by default.
"""

import numpy as np
import real_data
from joint_data import pisa
from measuring import reference_data
from peers import textbook, timed_textbook
from sampling import LONG_CASE_CHAINS, ours

import bayes_rt as brt


def beside(model, peer):
    rate, line = ours(model)
    theirs = textbook.ess_per_cpu_second(peer, chains=LONG_CASE_CHAINS)
    yield f"{line}; textbook PyMC {theirs:.1f}; {rate / theirs:.0f} times"


def by_score(data):
    peer = timed_textbook.by_score(data.scores.astype(int), np.log(data.times), np.log(data.time_limit))
    return beside(brt.hm(data, times="by_score"), peer)


def rapid_guessing(data, skewed):
    peer = timed_textbook.rapid_guessing(data.scores.astype(int), np.log(data.times), skewed)
    return beside(brt.hm(data, rapid_guessing=True, skewed_times=skewed), peer)


def chess():
    data = real_data.chess(reference_data())
    return data.take((data.scores >= 0).all(1))


CASES = {
    "by score, PISA": lambda: by_score(pisa(reference_data())),
    "by score, chess with its limit": lambda: by_score(chess()),
    "rapid guessing, PISA": lambda: rapid_guessing(pisa(reference_data()), skewed=True),
    "rapid guessing with normal log times, PISA": lambda: rapid_guessing(pisa(reference_data()), False),
}
