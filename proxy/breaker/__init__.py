"""Decides what to do about a verdict: events in, actions out, no I/O.

`state` reads the breaker's state from a history, with `speakers` to say who wrote a message, and `breaker` joins it
with the rules. `referee` follows one reply of
the model's piece by piece, and `gate` holds or releases the frames that carry the pieces. `healing` and `recovery`
edit what goes upstream. `wording` and `nudges` hold what we say to people and to the model.
"""
