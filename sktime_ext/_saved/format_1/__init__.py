"""The upgrade from format 1 to format 2."""

from . import conformer, events, featurizers, tables, weights

STEPS = conformer.STEPS | events.STEPS | featurizers.STEPS | tables.STEPS | weights.STEPS
