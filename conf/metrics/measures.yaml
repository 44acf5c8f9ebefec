# Those of +experiment=measures.
names: [leep, logme, nleep, sfda]
