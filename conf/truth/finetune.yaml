# The fine-tuning protocol of SFDA (Shao et al., ECCV 2022): docs/training.md.
method: finetune
recipe: sfda
learning_rates: [1.0e-1, 1.0e-2, 1.0e-3, 1.0e-4]
weight_decays: [1.0e-3, 1.0e-4, 1.0e-5, 1.0e-6, 0.0]
steps: 5000
batch_size: 128
repeats: 3
image_size: null
# Our choices.
validation: 0.2
checkpoint_seconds: 300
