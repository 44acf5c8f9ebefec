# All 33 models of SFDA's three tables, scored as one hub.
name: mixed
ground_truth: true
preprocess: crop
shift: absolute
samples: null
path: null
note: null
include: [cnn, ssl, vit]
