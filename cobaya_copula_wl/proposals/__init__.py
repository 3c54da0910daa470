"""Proposals that are learnt from samples, for the sampler and for training. Arrays only."""
