"""Choose a pretrained vision model without fine-tuning them all."""
