# Fine-tuning that a laptop can afford on a few hundred images, alike for every model: docs/training.md.
method: finetune
recipe: short
learning_rates: [3.0e-3]
weight_decays: [0.0]
steps: 60
batch_size: 16
repeats: 1
image_size: 112
checkpoint_seconds: 60
