"""The one place that decides whether an output is right.

The code that is timed is the *candidate*, and its output is `actual`. The *reference* gives `expected`. Start at
checker.py, which the sweeps, `ab` and the live API all call.
"""
