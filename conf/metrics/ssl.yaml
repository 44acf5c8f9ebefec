# Those of +experiment=ssl.
names: [nleep, logme, parc, sfda, rest]
