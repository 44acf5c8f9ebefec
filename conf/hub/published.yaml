# Every hub with published accuracies, side by side, each under its own protocol.
name: published
ground_truth: true
preprocess: null
shift: null
samples: null
path: null
note: null
each: [cnn, cnn_released, ssl, vit]
