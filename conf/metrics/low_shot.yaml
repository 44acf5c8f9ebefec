# Those of +experiment=low_shot.
names: [etran, lead, rest]
