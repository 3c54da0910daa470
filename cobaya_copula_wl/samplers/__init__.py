"""FastMCMC: Cobaya's Markov chain with learnt proposals, a count of samples and the evidence."""
