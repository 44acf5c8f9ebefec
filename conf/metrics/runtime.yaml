# Those of +experiment=runtime.
names: [leep, rest, etran_energy, lead, etran, sfda]
