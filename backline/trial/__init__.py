"""Real agent CLIs, run at no cost: a stand-in model, and a scratch home that points each CLI at it."""
