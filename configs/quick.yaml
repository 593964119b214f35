# Both papers in small: a few minutes on two cores.
name: quick
seed: 0

ensembles:
  mean-field: {prior: {kind: mean_field}, count: 3000, shard_size: 500}
  sound-speed: {prior: {kind: sound_speed}, count: 10000}

mocks:
  set1-n15:
    ensemble: mean-field
    stars: 15
    sets: 120
    noise: {kind: uniform, mass_error: 0.1, radius_error: 0.2}
  table1-n15:
    ensemble: sound-speed
    stars: 15
    sets: 50
    lightest: 0.5
    catalogue_share: 0.5
    noise: {kind: table1}

models:
  flow:
    kind: flow
    data: set1-n15
    network: {couplings: 4}
    training: {epochs: 6, batch_size: 512, learning_rate: 0.01, one_cycle: true, max_gradient_norm: 5}
    calibration_sets: 200000
  sound-speed:
    kind: sound_speed
    data: table1-n15
    training: {epochs: 60, optimizer: nadam, learning_rate: 0.005, one_cycle: true}
    calibration_sets: 100000
