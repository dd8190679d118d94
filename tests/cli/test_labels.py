"""Commands take and show the labels of a model's graph."""

import json

import refactor_kg as rk
