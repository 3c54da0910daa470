# FastMCMC takes all options of `mcmc` (see `cobaya-doc mcmc`), and these.

# The chain stops when R-1 is met and every parameter has this many effective samples, over all
# ranks and without the first 30% of each chain.
effective_samples: 5000
# Whether to search the whole prior for modes before the chain starts, which takes some thousands
# of evaluations for each parameter. By default it does if one takes under 10 ms. Behind FastCAMB
# the training has done so already.
search_prior:
