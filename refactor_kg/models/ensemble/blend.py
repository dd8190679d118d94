"""An ensemble's settings, and how its parts share the training time."""

_CLOSING_SHARE = 0.2  # Of `max_minutes`: to mix, calibrate and put the withheld facts back.
