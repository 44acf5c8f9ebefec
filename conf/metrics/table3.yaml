# Those of +experiment=table3.
names: [nleep, logme, lead, sfda, rest]
