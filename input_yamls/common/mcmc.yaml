# These are options of Cobaya's `mcmc` too, so either sampler can be named. FastMCMC also waits for
# 5,000 effective samples, or as many as its option `effective_samples` says.
Rminus1_stop: 0.02
# Behind FastCAMB a step is cheap, so a chain can wait at the end of a ridge.
max_tries: 10000d
