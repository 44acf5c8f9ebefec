# Those of +experiment=ensemble.
names: [logme, nleep, sfda, sfda_com]
