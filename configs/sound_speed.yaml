# Chatterjee et al. (arXiv:2302.13648) as written, the shipped model, and two other readings.
name: sound-speed
seed: 0

ensembles:
  segments:
    prior: {kind: sound_speed, conformal_extension: true}
    count: 40000
    # The paper learns from 20,000, a fifth of them for validation.
    splits: &splits {train: 0.4, validation: 0.1, calibration: 0.25, test: 0.25}
  nodes:
    prior: {kind: sound_speed, conformal_extension: true, reading: nodes}
    count: 40000
    splits: *splits
  compact:
    prior: {kind: sound_speed, conformal_extension: true}
    largest_radius_1_4: 13.5
    count: 40000
    splits: *splits

mocks:
  paper-sets: &sets
    {ensemble: segments, stars: 15, sets: 100, held_out_sets: 2, lightest: 0.5, noise: {kind: table1}}
  mixed-sets: {<<: *sets, catalogue_share: 0.5}
  nodes-sets: {<<: *sets, ensemble: nodes, sets: 25}
  compact-sets: {<<: *sets, ensemble: compact, sets: 25}

models:
  paper:
    kind: sound_speed
    data: paper-sets
    network: {layers: 3, width: 40, activation: mish}
    training: {epochs: 1000, batch_size: 1024, optimizer: nadam, learning_rate: 0.001}
    calibration_sets: 100000
  sound-speed:
    kind: sound_speed
    data: mixed-sets
    training: &brief {epochs: 60, optimizer: nadam, learning_rate: 0.005, one_cycle: true}
  nodes: {kind: sound_speed, data: nodes-sets, training: *brief, calibration_sets: 100000}
  compact: {kind: sound_speed, data: compact-sets, training: *brief, calibration_sets: 100000}
