name: tiny
ensembles:
  mean-field: {prior: {kind: mean_field}, count: 400, shard_size: 200}
  segments: {prior: {kind: sound_speed}, count: 600, shard_size: 200}
mocks:
  precise:
    {ensemble: mean-field, stars: 5, sets: 30, noise: {kind: uniform, mass_error: 0.1, radius_error: 0.2}}
  rough: {ensemble: segments, stars: 15, sets: 20, lightest: 0.5, noise: {kind: table1}}
models:
  flow:
    kind: flow
    data: precise
    network: {couplings: 2}
    training: {epochs: 6, batch_size: 128, learning_rate: 0.02, one_cycle: true}
    calibration_sets: 20000
  speed:
    kind: sound_speed
    data: rough
    training: {epochs: 10, batch_size: 128, learning_rate: 0.01, one_cycle: true}
    calibration_sets: 20000
report: {sets: 500}
