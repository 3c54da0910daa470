Rminus1_stop: 0.02
# Behind FastCAMB a step is cheap. So a chain can wait at the end of a ridge, and need not be
# checked after every few steps.
max_tries: 10000d
learn_every: 200d
