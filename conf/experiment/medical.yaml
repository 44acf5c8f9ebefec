# @package _global_
# experiments/outside.md
scores: published:medical
hub:
  name: medical
  note: >-
    Scores and fine-tuned AUC (in percent, in the place of accuracy) from
    github.com/DovileDo/transferability-in-medical-imaging (arXiv 2412.20172).

experiment:
  name: medical
  title: "Eight scores against fine-tuning on MedMNIST"
  tables: [summary, paired, leave_out, stability, agreement, regret]
  figures: []
