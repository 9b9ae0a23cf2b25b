"""Plays the racing part of one execution: step by step under a scheduler, or from a barrier."""
