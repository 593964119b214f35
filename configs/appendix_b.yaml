# Appendix B of Chatterjee et al. (arXiv:2302.13648), with three seeds. For `nsray tune`.
name: appendix-b
seed: 0

ensembles:
  segments:
    prior: {kind: sound_speed, conformal_extension: true}
    count: 12500  # 10,000 for training and validation; a sweep never sees the rest
mocks:
  paper-sets:
    {ensemble: segments, stars: 15, sets: 100, held_out_sets: 16, lightest: 0.5, noise: {kind: table1}}
models:
  sound-speed: {kind: sound_speed, data: paper-sets, training: {epochs: 1000, learning_rate: 0.001}}

sweep:
  space:
    training.optimizer: [adam, nadam, rmsprop, sgd]
    network.activation: [relu, gelu, selu, mish, softmax, swish]
    training.seed: [0, 1, 2]
