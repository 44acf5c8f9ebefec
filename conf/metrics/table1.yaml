# Those of +experiment=table1.
names: [leep, nleep, logme, pactran, rankme, sfda, etran_energy, etran, lead, rest]
