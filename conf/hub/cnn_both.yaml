# The paper's CNN hub beside the one in its released code, each under its own protocol.
name: cnn_both
ground_truth: true
preprocess: null
shift: null
samples: null
path: null
note: null
each: [cnn, cnn_released]
