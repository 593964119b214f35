# Carvalho et al. (arXiv:2403.09398) as written. At 500 epochs this is for a cluster.
name: third-family
seed: 0

ensembles:
  # To use your own curves, such as the original Set 0: {file: set0.dat}
  mean-field: {prior: {kind: mean_field}, count: 25287}

mocks:
  set0-n5:
    {ensemble: mean-field, stars: 5, sets: 120, noise: {kind: uniform, mass_error: 0, radius_error: 0}}
  set0-n15:
    {ensemble: mean-field, stars: 15, sets: 120, noise: {kind: uniform, mass_error: 0, radius_error: 0}}
  set1-n5:
    {ensemble: mean-field, stars: 5, sets: 120, noise: {kind: uniform, mass_error: 0.1, radius_error: 0.2}}
  set1-n15:
    {ensemble: mean-field, stars: 15, sets: 120, noise: {kind: uniform, mass_error: 0.1, radius_error: 0.2}}
  set2-n5:
    {ensemble: mean-field, stars: 5, sets: 120, noise: {kind: uniform, mass_error: 0.136, radius_error: 0.626}}
  set2-n15:
    {ensemble: mean-field, stars: 15, sets: 120, noise: {kind: uniform, mass_error: 0.136, radius_error: 0.626}}

models:
  flow-set1-n15:
    kind: flow
    data: set1-n15
    network: {couplings: 10, layers: 3, width: 15, activation: softplus, bins: 8}
    training: &training
      epochs: 500
      batch_size: 1024
      optimizer: amsgrad
      learning_rate: 0.001
  flow-set2-n15:
    kind: flow
    data: set2-n15
    network: {couplings: 10, layers: 3, width: 15, activation: softplus, bins: 8}
    training: *training
  flow-set0-n15:
    kind: flow
    data: set0-n15
    network: {couplings: 10, layers: 3, width: 15, activation: softplus, bins: 8}
    training: *training
  flow-set1-n5:
    kind: flow
    data: set1-n5
    network: {couplings: 7, layers: 3, width: 15, activation: softplus, bins: 8}
    training: *training
  flow-set2-n5:
    kind: flow
    data: set2-n5
    network: {couplings: 7, layers: 3, width: 15, activation: softplus, bins: 8}
    training: *training
  flow-set0-n5:
    kind: flow
    data: set0-n5
    network: {couplings: 7, layers: 3, width: 15, activation: softplus, bins: 8}
    training: *training
