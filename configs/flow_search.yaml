# The architecture search of Carvalho et al. (arXiv:2403.09398), in small. For `nsray tune`.
name: flow-search
seed: 0

ensembles:
  mean-field: {prior: {kind: mean_field}, count: 2000}
mocks:
  set1-n5:
    {ensemble: mean-field, stars: 5, sets: 60, noise: {kind: uniform, mass_error: 0.1, radius_error: 0.2}}
models:
  flow:
    kind: flow
    data: set1-n5
    training: {epochs: 9, optimizer: amsgrad, learning_rate: 0.006, one_cycle: true, max_gradient_norm: 5}

sweep:
  trials: 16
  space:
    network.layers: {low: 1, high: 4}
    network.width: {low: 8, high: 64, log: true}
    network.activation: [softplus, relu, elu, tanh, silu]
    network.couplings: {low: 2, high: 10}
