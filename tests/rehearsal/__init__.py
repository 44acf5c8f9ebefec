"""Rehearsals of Table 1 with stand-ins for its weights and images. No number from them is a result."""
